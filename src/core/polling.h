#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace weft {

/// Waits for `holds()`, for rare waits that nothing can signal. It sleeps between looks, each time
/// for an eighth of the time so far. False if `limit` has passed first.
template <class Condition>
bool poll_until(const Condition& holds,
                std::chrono::nanoseconds limit = std::chrono::nanoseconds::max()) {
  constexpr std::chrono::nanoseconds shortest = std::chrono::microseconds(10);
  constexpr std::chrono::nanoseconds longest = std::chrono::milliseconds(5);
  const auto start = std::chrono::steady_clock::now();
  while (!holds()) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited >= limit) return false;
    std::this_thread::sleep_for(std::clamp(waited / 8, shortest, longest));
  }
  return true;
}

}  // namespace weft
