#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include <weft/plan.h>

#include "plan/fair_queue.h"
#include "plan/padding_proofs.h"
#include "plan/prepared.h"

namespace weft::plan {

/// The implementation of `PlanCache`: an LRU cache of plans, each with a pool of slots. Its lock is
/// never held while a plan is made, run or destroyed.
class Cache {
  struct Entry {
    std::string key;
    std::shared_ptr<const Prepared> plan = nullptr;  // Null while it is being prepared.
    std::vector<std::unique_ptr<Slot>> idle = {};    // The one returned longest ago is first.
    FairQueue for_slot = {};
    int slot_count = 0;
    int users = 0;
    bool is_indexed = true;  // Whether it is in `by_key_`. If not, its last user removes it.
  };
  using Entries = std::list<Entry>;
  using Lock = std::unique_lock<std::mutex>;

 public:
  /// Pins a plan in the cache, and holds one of its slots, until it is destroyed.
  class Lease {
   public:
    Lease(Lease&& other) noexcept
        : cache_(std::exchange(other.cache_, nullptr)),
          entry_(other.entry_),
          slot_(std::move(other.slot_)),
          is_fresh_(other.is_fresh_) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    Lease& operator=(Lease&&) = delete;
    ~Lease();

    const std::shared_ptr<const Prepared>& plan() const { return entry_->plan; }
    Slot& slot() const { return *slot_; }

   private:
    friend class Cache;
    Lease(Cache& cache, Entries::iterator entry) : cache_(&cache), entry_(entry) {}

    Cache* cache_;
    Entries::iterator entry_;
    std::unique_ptr<Slot> slot_;
    bool is_fresh_ = false;  // Whether the plan was prepared for this very call.
  };

  struct Request {
    std::string key;
    std::function<std::shared_ptr<const Prepared>()> prepare;
    std::optional<int> slots;
    bool may_wait;
  };

  /// The cache drops a plan as soon as a tensor that the plan captured moves to other memory.
  static std::shared_ptr<Cache> make(const PlanCacheOptions& options);

  /// Finds or makes the plan, and leases a slot of it. Returns nothing only if that would block and
  /// `may_wait` is false.
  std::optional<Lease> acquire(const Request& request);

  PaddingProofs& padding_proofs() { return padding_proofs_; }

  void count_fallback(const char* reason);
  PlanCache::Statistics statistics() const;
  /// Drops the idle plans whose keys start with `prefix`.
  void clear(std::string_view prefix);

 private:
  explicit Cache(const PlanCacheOptions& options);

  /// Drops the plans that can never run again, from every cache. Busy ones go when they are idle.
  static void drop_dead_everywhere();
  void drop_dead();

  std::optional<Lease> find_or_prepare(const Request& request);
  /// On a hit, the plan's entry. On a miss, a new entry whose plan the caller must prepare.
  std::optional<Entries::iterator> find_or_insert(Lock& lock, const Request& request);
  /// Takes an idle slot, or returns a null pointer if the caller should allocate a new one. Returns
  /// nothing if it would block and `may_wait` is false.
  std::optional<std::unique_ptr<Slot>> await_slot(Lock& lock, Entry& entry, const Request& request);
  bool lend_slot(Lease& lease, const Request& request);
  /// Evicts the least recently used idle plan, or else waits for the GPU work of a plan that has no
  /// users. False if it could do neither; otherwise it has released the lock, so check again.
  bool evict(Lock& lock, bool may_wait);
  /// Starts to evict the least recently used busy plan: it takes no new calls, and is removed when
  /// its current ones end. Does nothing if another plan is already draining like that.
  void drain_oldest();
  /// Wakes all who wait for a plan, an entry or bytes. It is for when plans or slots come or go,
  /// which is rare, and not for the end of each call.
  void announce_change();
  void unindex(Entry& entry);
  /// The caller destroys the result once it has let go of the lock.
  Entries remove(Entries::iterator entry);

  std::int64_t cost_of_slot(const Entry& entry) const;
  /// Accounts for one slot added (1) or removed (-1). A constant's bytes count once, for as long as
  /// any slot of any plan uses it.
  void count_slot(Entry& entry, int change);

  const PlanCacheOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable prepared_;  // For those who need a plan that another thread is making.
  FairQueue for_entry_;
  FairQueue for_bytes_;
  Entries entries_;  // The one used longest ago is first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  std::unordered_map<const Constant*, int> constant_users_;
  PlanCache::Statistics statistics_;
  PaddingProofs padding_proofs_;
};

}  // namespace weft::plan
