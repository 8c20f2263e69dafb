#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <weft/driver.h>

namespace weft::gpu {

using Address = Driver::Address;
using Ticket = Driver::Ticket;

/// A range of device memory that a command touches.
struct RangeUse {
  Address first;
  Address end;
  bool writes;
};

/// Whether any of `later` must wait for any of `earlier`.
bool conflict(std::span<const RangeUse> earlier, std::span<const RangeUse> later);

/// A buffer that weft needs for itself, or an out-of-memory error.
Driver::Buffer allocate_or_fail(Driver& driver, std::int64_t bytes, Driver::Memory memory);

/// Gathers one device's commands into batches, with barriers where their accesses conflict.
///
/// Only a few batches are unfinished at a time, so what the host writes for them goes into a ring
/// with one segment per batch. It is not thread safe.
class Queue {
 public:
  static constexpr int commands_per_batch = 64;
  /// Including the one that is being gathered.
  static constexpr int unfinished_batches = 4;
  static constexpr std::int64_t staging_bytes = std::int64_t{4} << 20;

  explicit Queue(Driver& driver) : driver_(driver) {}

  /// Launches one dispatch. Unless they are inline, the words are passed in memory. Parts of one
  /// grid may run together, so for all but the first `continues` is true.
  void launch(Driver::Launch launch, bool words_are_inline, std::span<const RangeUse> accesses,
              bool continues);
  void copy(Address to, Address from, std::int64_t bytes);
  /// It has read the bytes when it returns.
  void upload(Address to, std::span<const std::byte> bytes);
  /// Returns whether the driver took the product.
  bool multiply(const Driver::Product& product, std::span<const RangeUse> accesses);

  /// Lets others give the driver commands, which then come after all so far and before all later
  /// ones. They are in the open batch, whether or not `count_foreign` follows.
  void admit_foreign();
  /// They have given their last. It submits nothing.
  void count_foreign() noexcept { ++commands_; }

  /// The batch whose end is the end of all commands so far.
  Ticket last() const { return submitted_ + (commands_ > 0 ? 1 : 0); }
  Ticket submitted() const { return submitted_; }
  /// The last batch that is known to have finished.
  Ticket finished() const { return finished_; }

  /// Starts the commands that have gathered, if there are any.
  void submit();
  /// Brings `finished` up to date.
  void poll();
  void wait(Ticket ticket);

 private:
  struct Ring {
    Driver::Memory memory;
    std::int64_t segment_bytes;
    Driver::Buffer buffer = {};
    std::int64_t used = 0;  // Of the open batch's segment.
  };

  void require_intact() const;
  /// Copies the bytes to where the next command can read them.
  Address stage(Ring& ring, std::span<const std::byte> bytes);
  void order(std::span<const RangeUse> accesses, bool continues);
  void count_command();

  Driver& driver_;
  Ring uploads_ = {Driver::Memory::staging, staging_bytes};
  Ring arguments_ = {Driver::Memory::arguments, std::int64_t{256} << 10};

  std::vector<RangeUse> since_barrier_;
  int commands_ = 0;
  std::int64_t bytes_touched_ = 0;

  Ticket submitted_ = 0;
  Ticket finished_ = 0;
  std::string loss_;  // Why a batch could not be submitted.
};

}  // namespace weft::gpu
