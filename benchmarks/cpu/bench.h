// weft's side of scripts/bench.

#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <weft/tensor.h>

namespace bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The shortest time that `work` takes, when it is repeated for `seconds` and at least five times.
inline double shortest_time(double seconds, const std::function<void()>& work) {
  double shortest = std::numeric_limits<double>::infinity();
  const Clock::time_point first = Clock::now();
  for (int runs = 0; runs < 5 || seconds_since(first) < seconds; ++runs) {
    const Clock::time_point start = Clock::now();
    work();
    shortest = std::min(shortest, seconds_since(start));
  }
  return shortest;
}

// What all threads together can do at best.
double peak_flops(double seconds);
double peak_bytes_per_second(double seconds);

struct Work {
  std::function<weft::Tensor(const weft::Tensors&)> function;
  weft::Tensors inputs;
  bool trains = false;
};

struct Workload {
  std::string name;
  std::function<Work()> make;
};

std::vector<Workload> workloads();

struct Service {
  double rows_per_second;
  double median_seconds;
  double p99_seconds;
};

/// Eight callers send batches of mixed sizes to one compiled encoder, each as soon as it can.
Service serve(double seconds);

}  // namespace bench
