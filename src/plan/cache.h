#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include <weft/plan.h>

#include "core/fork.h"
#include "plan/fair_queue.h"
#include "plan/padding_proofs.h"
#include "plan/prepared.h"

namespace weft::plan {

/// The implementation of `PlanCache`: an LRU cache of plans, each with a pool of slots. Its lock is
/// never held while a plan is made, run or destroyed.
class Cache {
  struct Entry {
    /// The last slot goes only with the plan, whose constants are counted with its slots.
    bool has_spare_slot() const { return slot_count > 1 && !idle.empty(); }

    std::string key;
    std::shared_ptr<const Prepared> plan = nullptr;  // Null while it is being prepared.
    std::vector<std::unique_ptr<Slot>> idle = {};    // The one returned longest ago is first.
    FairQueue for_slot = {};
    int slot_count = 0;
    int users = 0;
    bool is_indexed = true;      // Whether it is in `by_key_`. If not, its last user removes it.
    std::uint64_t last_use = 0;  // Orders the plans of all caches.
  };
  using Entries = std::list<Entry>;
  using Lock = std::unique_lock<Mutex>;

 public:
  /// Once it is acquired, it pins a plan in the cache and holds one of its slots, until it is
  /// destroyed. It lives on the stack, so that a child of fork() can tell which ones are left.
  class Lease {
   public:
    Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    const std::shared_ptr<const Prepared>& plan() const { return entry_->plan; }
    Slot& slot() const { return *slot_; }

   private:
    friend class Cache;

    void release();

    static constinit inline thread_local const Lease* innermost_ = nullptr;

    const Lease* outer_;
    Cache* cache_ = nullptr;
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

  /// The cache drops a plan as soon as a tensor that the plan captured moves to other memory, and
  /// gives up idle slots and plans when memory runs out.
  static std::shared_ptr<Cache> make(const PlanCacheOptions& options);

  /// Finds or makes the plan, and leases a slot of it. Returns false only if that would block and
  /// `may_wait` is false.
  bool acquire(const Request& request, Lease& lease);

  PaddingProofs& padding_proofs() { return padding_proofs_; }

  void count_fallback(const char* reason);
  PlanCache::Statistics statistics() const;
  /// Its pointers to the plans whose keys start with `prefix`. Any other call may invalidate them.
  std::vector<const std::shared_ptr<const Prepared>*> plans(std::string_view prefix) const;
  /// Drops the idle plans whose keys start with `prefix`.
  void clear(std::string_view prefix);
  /// For a child of fork(): ends the waits, leases and traces of the threads that it does not have.
  void forget_other_threads();

 private:
  explicit Cache(const PlanCacheOptions& options);

  /// Drops the plans that can never run again. Busy ones go when they are idle.
  void drop_dead();

  /// See `idle_plan_releaser`. It takes from the plan that was used longest ago in any cache.
  static bool release_anywhere(bool on_gpu);
  /// The least recently used plan that is idle or has a spare slot.
  Entries::iterator find_releasable(bool on_gpu);
  /// Frees a spare slot of that plan, or else the plan. False if the lock was not to be had.
  bool release(bool on_gpu);

  bool find_or_prepare(const Request& request, Lease& lease);
  /// On a hit, the plan's entry. On a miss, a new entry whose plan the caller must prepare.
  std::optional<Entries::iterator> find_or_insert(Lock& lock, const Request& request);
  /// Takes an idle slot, or returns a null pointer if the caller should allocate a new one. Returns
  /// nothing if it would block and `may_wait` is false.
  std::optional<std::unique_ptr<Slot>> await_slot(Lock& lock, Entry& entry, int limit,
                                                  bool may_wait);
  std::shared_ptr<const SharedScratch> shared_scratch();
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
  mutable Mutex mutex_;
  FairQueue for_plan_;  // For those who need a plan that another thread is making.
  FairQueue for_entry_;
  FairQueue for_bytes_;
  Entries entries_;  // The one used longest ago is first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  std::unordered_map<const Constant*, int> constant_users_;
  PlanCache::Statistics statistics_;
  PaddingProofs padding_proofs_;
  std::weak_ptr<const SharedScratch> scratch_;  // It goes with the last slot.
};

}  // namespace weft::plan
