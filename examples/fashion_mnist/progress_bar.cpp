#include "progress_bar.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include <weft/os.h>

namespace {

constexpr std::int64_t width = 20;
constexpr std::int64_t smoothed_steps = 50;
constexpr auto redraw_interval = std::chrono::milliseconds(100);

}  // namespace

ProgressBar::ProgressBar(std::int64_t steps)
    : steps_(steps), on_terminal_(weft::os::is_terminal(stdout)) {}

void ProgressBar::advance(std::int64_t epoch, double loss) {
  ++done_;
  recent_loss_ += (loss - recent_loss_) / static_cast<double>(std::min(done_, smoothed_steps));
  const bool grew = done_ * width / steps_ > (done_ - 1) * width / steps_;
  if (grew || (on_terminal_ && Clock::now() - drawn_ >= redraw_interval)) {
    draw(epoch);
    drawn_ = Clock::now();
  }
}

void ProgressBar::draw(std::int64_t epoch) const {
  std::string bar(done_ * width / steps_, '#');
  bar.resize(width, '-');
  const double share = static_cast<double>(done_) / static_cast<double>(steps_);
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  std::printf("epoch %d [%s] %3.0f%%  loss %.3f  %3.0f s, %3.0f s left%s", static_cast<int>(epoch),
              bar.c_str(), 100 * share, recent_loss_, seconds, seconds / share - seconds,
              on_terminal_ && done_ < steps_ ? "  \r" : "\n");
  std::fflush(stdout);
}
