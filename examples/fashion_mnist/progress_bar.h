#pragma once

#include <chrono>
#include <cstdint>

/// Shows the progress of training on standard output. On a terminal it redraws one line, and
/// elsewhere it prints a line for each twentieth of the work.
class ProgressBar {
 public:
  explicit ProgressBar(std::int64_t steps);

  /// Counts one step, which had this loss.
  void advance(std::int64_t epoch, double loss);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::int64_t epoch) const;

  std::int64_t steps_;
  bool on_terminal_;
  std::int64_t done_ = 0;
  double recent_loss_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
};
