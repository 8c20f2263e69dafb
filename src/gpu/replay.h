#pragma once

#include <memory>
#include <vector>

#include "gpu/context.h"

// Repeating launches whose arguments never change, from a list that the driver has recorded.

namespace weft::gpu {

/// The launches that some work has made.
struct Transcript {
  struct Launch {
    const Driver::Kernel* kernel;
    std::array<std::int64_t, 3> grid;
    int threads;
    std::vector<std::uint64_t> words;
    bool words_are_inline;
    std::vector<RangeUse> accesses;
    std::vector<Checks::Use> uses;
  };

  void add(const PackedLaunch& launch, const std::array<std::int64_t, 3>& max_grid);

  std::vector<Launch> launches;
  /// False if the work did more: it allocated, copied, waited or could fail.
  bool is_repeatable = true;
};

/// Notes this thread's work on GPUs while it lives. The work runs as ever.
class Transcribing {
 public:
  explicit Transcribing(Transcript& transcript) : outer_(current_) { current_ = &transcript; }
  Transcribing(const Transcribing&) = delete;
  Transcribing& operator=(const Transcribing&) = delete;
  ~Transcribing() { current_ = outer_; }

  static Transcript* current() { return current_; }

 private:
  static constinit inline thread_local Transcript* current_ = nullptr;
  Transcript* outer_;
};

class Replay {
 public:
  /// Null if the driver cannot record these launches.
  static std::unique_ptr<Replay> record(Context& context, std::vector<Transcript::Launch> launches);

  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  /// Waits for its last run.
  ~Replay();

  void run();

 private:
  Replay(Context& context, std::vector<Transcript::Launch> launches)
      : context_(context), launches_(std::move(launches)) {}

  /// Puts the words that are not inline in a buffer of their own, and their address in their place.
  void move_arguments();

  Context& context_;
  std::vector<Transcript::Launch> launches_;
  Driver::Buffer arguments_;
  std::unique_ptr<Driver::Recording> recording_;
  Ticket last_run_ = 0;
};

}  // namespace weft::gpu
