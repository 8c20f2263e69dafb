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

/// Brings the failures of kernels to the callers that they concern, and to no others.
///
/// A launch that can fail gets a status word, which is read once its batch has finished. Meanwhile
/// each block of memory lists the launches that its content depends on, and a launch hands the
/// lists of its tensors on to those it writes. It is not thread safe.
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
  /// Whether no block depends on a launch that has failed or yet may.
  bool is_quiet() const { return sources_.empty(); }
  /// The block has been freed.
  void forget(Address block) { sources_.erase(block); }

  /// Throws the first failure among the finished launches that the block depends on.
  void report_for(Address block);
  /// Throws the first failure among this thread's finished launches that it has not been told of.
  void report_own();

 private:
  struct Check;
  using List = std::vector<std::shared_ptr<Check>>;
  struct Sources {
    List checks;
    std::uint64_t written_at = 0;
  };

  void read_statuses();
  static void tidy(List& list);

  Driver& driver_;
  const Queue& queue_;
  Driver::Buffer statuses_;
  std::uint64_t count_ = 0;
  std::uint64_t clock_ = 0;  // Orders writes and reports.
  std::deque<std::shared_ptr<Check>> unfinished_;
  std::unordered_map<Address, Sources> sources_;    // By block.
  std::unordered_map<std::uint64_t, List> untold_;  // By thread.
};

}  // namespace weft::gpu
