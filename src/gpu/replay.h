#pragma once

#include <memory>
#include <vector>

#include "gpu/context.h"

// Capture and replay of launches whose arguments never change. The driver records them once, as a
// CUDA graph or a Vulkan secondary command buffer.

namespace weft::gpu {

/// The launches that were made while it was `Modes::capture`. They still ran as usual.
struct LaunchCapture {
  struct Launch {
    LoadedKernel kernel;
    std::array<std::int64_t, 3> grid;
    int threads;
    std::vector<std::uint64_t> words;
    bool words_are_inline;
    std::vector<RangeUse> accesses;
    std::vector<Checks::Use> uses;
  };

  void add(const PackedLaunch& launch, const std::array<std::int64_t, 3>& max_grid);

  std::vector<Launch> launches;
  /// False if the work did something that a replay cannot: it allocated, copied, waited, split a
  /// grid, or launched a kernel that can fail.
  bool is_repeatable = true;
};

class Replay {
 public:
  /// Null if the driver cannot record these launches.
  static std::unique_ptr<Replay> record(Context& context,
                                        std::vector<LaunchCapture::Launch> launches);

  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  /// Waits for its last run.
  ~Replay();

  void run();

 private:
  Replay(Context& context, std::vector<LaunchCapture::Launch> launches)
      : context_(context), launches_(std::move(launches)) {}

  /// Copies the arguments that are not inline to a buffer, and replaces them with their address
  /// there.
  void move_arguments();

  Context& context_;
  std::vector<LaunchCapture::Launch> launches_;
  Driver::Buffer arguments_;
  std::unique_ptr<Driver::Recording> recording_;
  Ticket last_run_ = 0;
};

}  // namespace weft::gpu
