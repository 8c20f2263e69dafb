#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#pragma GCC visibility push(default)

namespace weft {

namespace plan {
class Cache;
class Prepared;
struct Progress;
}  // namespace plan

namespace detail {
class CompiledFunction;
}

class OwnershipGraph;

/// What a compiled function runs for inputs of certain dtypes, shapes and strides.
class Plan {
 public:
  /// Each kernel with its operands and what was fused into it, and the memory that the plan takes.
  std::string explain() const;
  /// The same as a graph, in Graphviz's language.
  std::string graphviz() const;

  /// The ops that a call runs, where those that were fused count as one.
  std::int64_t kernel_count() const;
  /// For the intermediate results of one call.
  std::int64_t arena_bytes() const;
  /// For folded and packed tensors, which other plans may share.
  std::int64_t constant_bytes() const;

 private:
  friend class detail::CompiledFunction;
  friend class OwnershipGraph;
  explicit Plan(std::shared_ptr<const plan::Prepared> prepared) : prepared_(std::move(prepared)) {}

  std::shared_ptr<const plan::Prepared> prepared_;
};

struct PlanCacheOptions {
  std::int64_t max_entries = 32;
  /// For the plans' arenas and constants, on all devices.
  std::optional<std::int64_t> max_bytes = {};
  /// On the CPU, a call borrows its scratch memory from the cache and not from its own plan. Many
  /// plans then take no more than the largest, though `max_bytes` still counts each one's arena.
  bool shares_scratch = false;
};

/// The plans of one or more compiled functions. At a bound it drops the idle plan that was used
/// longest ago, and if all are in use a call waits. Idle plans are also dropped when memory runs
/// out. It is a handle, which threads may share.
class PlanCache {
 public:
  struct Statistics {
    std::int64_t hits = 0;
    std::int64_t misses = 0;  ///< Each starts to prepare a plan.
    std::int64_t evictions = 0;
    std::int64_t entries = 0;
    std::int64_t slots = 0;
    std::int64_t bytes = 0;      ///< What `max_bytes` bounds. A shared constant counts once.
    std::int64_t fallbacks = 0;  ///< Calls that ran eagerly, without a plan.
    /// How many of those had each reason.
    std::map<std::string, std::int64_t> fallback_reasons = {};
  };

  explicit PlanCache(const PlanCacheOptions& options = {});

  // With no move constructor, a handle that was moved from stays valid.
  PlanCache(const PlanCache&) = default;
  PlanCache& operator=(const PlanCache&) = default;
  ~PlanCache() = default;

  Statistics statistics() const;
  /// Drops the plans that are not in use.
  void clear() const;

 private:
  friend class detail::CompiledFunction;

  std::shared_ptr<plan::Cache> cache_;
};

/// The end of one call's work on its devices.
class Completion {
 public:
  /// One that is done.
  Completion() = default;

  bool is_done() const;
  /// Throws if an output depends on a kernel that failed.
  void wait() const;

 private:
  friend class detail::CompiledFunction;

  std::shared_ptr<const plan::Progress> progress_;
};

}  // namespace weft

#pragma GCC visibility pop
