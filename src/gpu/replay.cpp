#include "gpu/replay.h"

#include <cstring>

#include "core/arithmetic.h"

namespace weft::gpu {
namespace {

constexpr std::int64_t argument_alignment = 64;

std::int64_t argument_buffer_bytes(const LaunchCapture::Launch& launch) {
  const auto bytes = static_cast<std::int64_t>(std::span(launch.words).size_bytes());
  return launch.words_are_inline ? 0 : round_up(bytes, argument_alignment);
}

}  // namespace

void LaunchCapture::add(const PackedLaunch& launch, const std::array<std::int64_t, 3>& max_grid) {
  if (!launch.failures->empty()) is_repeatable = false;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] > max_grid[axis]) is_repeatable = false;
  }
  launches.push_back({launch.kernel,
                      launch.grid,
                      launch.threads_per_block,
                      {launch.words.begin(), launch.words.end()},
                      launch.words_are_inline,
                      {launch.accesses.begin(), launch.accesses.end()},
                      {launch.uses.begin(), launch.uses.end()}});
}

std::unique_ptr<Replay> Replay::record(Context& context,
                                       std::vector<LaunchCapture::Launch> launches) {
  std::unique_ptr<Replay> replay(new Replay(context, std::move(launches)));
  const Context::Lock lock = context.enter();
  try {
    replay->move_arguments();
    std::vector<Driver::RecordedLaunch> list;
    std::vector<RangeUse> since_barrier;
    for (const LaunchCapture::Launch& each : replay->launches_) {
      const bool waits = conflict(since_barrier, each.accesses);
      if (waits) since_barrier.clear();
      since_barrier.insert(since_barrier.end(), each.accesses.begin(), each.accesses.end());
      list.push_back(
          {{*each.kernel, each.grid, {each.threads, 1, 1}, std::as_bytes(std::span(each.words))},
           waits});
    }
    replay->recording_ = context.driver_->record(list);
  } catch (const Error&) {
    return nullptr;  // The launches can still be made one by one.
  }
  return replay->recording_ ? std::move(replay) : nullptr;
}

void Replay::move_arguments() {
  std::int64_t bytes = 0;
  for (const LaunchCapture::Launch& launch : launches_) bytes += argument_buffer_bytes(launch);
  if (bytes == 0) return;
  arguments_ = allocate_or_fail(*context_.driver_, bytes, Driver::Memory::arguments);
  std::int64_t offset = 0;
  for (LaunchCapture::Launch& launch : launches_) {
    const std::int64_t room = argument_buffer_bytes(launch);
    if (room == 0) continue;
    std::memcpy(arguments_.host + offset, launch.words.data(),
                std::span(launch.words).size_bytes());
    launch.words = {arguments_.address + offset};
    offset += room;
  }
}

void Replay::run() {
  const Context::Lock lock = context_.enter();
  context_.queue_.admit_foreign();
  last_run_ = context_.queue_.last();
  context_.driver_->replay(*recording_);
  if (context_.checks_.has_no_dependencies()) return;
  for (const LaunchCapture::Launch& launch : launches_) context_.checks_.note_launch(launch.uses);
}

Replay::~Replay() {
  try {
    context_.wait(last_run_);
    const Context::Lock lock = context_.enter();
    recording_.reset();
    if (arguments_.host) context_.driver_->release(arguments_);
  } catch (const std::exception&) {
    // The device is lost, or drivers are unusable after fork() or during exit. The recording is
    // leaked, since destroying it would call the driver.
    [[maybe_unused]] const Driver::Recording* abandoned = recording_.release();
  }
}

}  // namespace weft::gpu
