#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "gpu/queue.h"
#include "tile/ir.h"

namespace weft::gpu {

/// Reports a kernel's failed check to the thread that launched it, and to whoever reads its
/// results.
///
/// A launch that can fail gets a status word, which is read once its batch has finished. Until then
/// it is tracked like a taint: each block of memory lists the launches that its content depends on,
/// and a launch adds the lists of its inputs to those of its outputs. It is not thread safe.
class Checks {
 public:
  using Failures = std::shared_ptr<const std::vector<tile::Failure>>;

  /// One tensor of a launch.
  struct Use {
    Address block;
    bool writes;
  };

  Checks(Driver& driver, const Queue& queue) : driver_(driver), queue_(queue) {}

  /// The zeroed status word for the next launch that can fail.
  Address next_status();
  /// Notes a launch that has just been queued by this thread. `op` names it in errors.
  void note_launch(std::span<const Use> uses, const Failures& failures = {},
                   std::string_view op = {});
  /// Whether no block depends on a launch that has failed or may still fail.
  bool has_no_dependencies() const { return dependencies_.empty(); }
  /// The block has been freed.
  void forget(Address block) { dependencies_.erase(block); }

  /// Throws the first failure among the finished launches that the block depends on.
  void report_for(Address block);
  /// Throws the first unreported failure among this thread's finished launches.
  void report_for_thread();

 private:
  struct Check;
  using List = std::vector<std::shared_ptr<Check>>;
  struct Dependencies {
    List checks;
    std::uint64_t written_at = 0;
  };

  void read_statuses();
  static void prune(List& list);

  Driver& driver_;
  const Queue& queue_;
  Driver::Buffer statuses_;
  std::uint64_t count_ = 0;
  std::uint64_t clock_ = 0;  // A logical clock, to tell whether a write came after a report.
  std::deque<std::shared_ptr<Check>> unfinished_;
  std::unordered_map<Address, Dependencies> dependencies_;  // By block.
  std::unordered_map<std::uint64_t, List> unreported_;      // By thread.
};

}  // namespace weft::gpu
