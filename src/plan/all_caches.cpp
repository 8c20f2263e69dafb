// What concerns all plan caches at once: dead plans, a lack of memory, and fork().

#include <algorithm>
#include <limits>

#include "core/memory_pressure.h"
#include "core/os/process.h"
#include "core/polling.h"
#include "plan/cache.h"

namespace weft::plan {
namespace {

/// How long a thread that lacks memory waits for another thread. It may hold a lock that the other
/// one needs, such as a GPU's or Python's GIL, so it has to give up in the end.
constexpr std::chrono::seconds patience_for_memory(1);

struct AllCaches {
  static AllCaches& get() {
    return made_once([] { return AllCaches(); });
  }

  Mutex mutex;
  std::vector<std::weak_ptr<Cache>> caches;
};

/// The threads that have taken a slot or a plan from its cache, and have not yet freed it.
constinit std::atomic<int> releasing_threads = 0;

/// It allocates nothing, and holds no lock while it calls `visit`.
template <class Visit>
void for_each_cache(const Visit& visit) {
  AllCaches& all = AllCaches::get();
  // Meanwhile caches can only move towards the front, so going backwards misses none.
  for (std::size_t end = std::numeric_limits<std::size_t>::max();; --end) {
    std::unique_lock lock(all.mutex);
    end = std::min(end, all.caches.size());
    if (end == 0) return;
    const std::shared_ptr<Cache> cache = all.caches[end - 1].lock();
    lock.unlock();
    if (cache) visit(cache);
  }
}

/// The result does not own the mutex if that took too long.
std::unique_lock<Mutex> lock_or_give_up(Mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  poll_until([&] { return lock.try_lock(); }, patience_for_memory);
  return lock;
}

[[maybe_unused]] const bool caches_follow_forks = [] {
  os::on_fork({.in_child = [] {
    releasing_threads = 0;
    for_each_cache([](const std::shared_ptr<Cache>& cache) { cache->forget_other_threads(); });
  }});
  return true;
}();

}  // namespace

std::shared_ptr<Cache> Cache::make(const PlanCacheOptions& options) {
  std::shared_ptr<Cache> cache(new Cache(options));
  AllCaches& all = AllCaches::get();
  const Lock lock(all.mutex);
  if (all.caches.size() == all.caches.capacity()) {
    std::erase_if(all.caches, [](const auto& each) { return each.expired(); });
    all.caches.reserve(2 * all.caches.size());
  }
  all.caches.push_back(cache);
  on_captured_storage_change = [] {
    for_each_cache([](const std::shared_ptr<Cache>& each) { each->drop_dead(); });
  };
  idle_plan_releaser = release_anywhere;
  return cache;
}

void Cache::drop_dead() {
  padding_proofs_.drop_dead();
  Entries removed;
  const Lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (!entry->plan || !entry->plan->is_dead()) continue;
    unindex(*entry);
    if (entry->users == 0) removed.splice(removed.end(), remove(entry));
  }
  announce_change();
}

bool Cache::release_anywhere(bool on_gpu) {
  std::shared_ptr<Cache> oldest;
  std::uint64_t oldest_use = std::numeric_limits<std::uint64_t>::max();
  for_each_cache([&](const std::shared_ptr<Cache>& cache) {
    Lock lock = lock_or_give_up(cache->mutex_);
    if (!lock) return;
    const auto entry = cache->find_releasable(on_gpu);
    if (entry == cache->entries_.end() || entry->last_use >= oldest_use) return;
    oldest_use = entry->last_use;
    lock.unlock();
    oldest = cache;
  });
  if (oldest) return oldest->release(on_gpu);
  return releasing_threads > 0 &&
         poll_until([] { return releasing_threads <= 0; }, patience_for_memory);
}

Cache::Entries::iterator Cache::find_releasable(bool on_gpu) {
  return std::ranges::find_if(entries_, [&](const Entry& entry) {
    if (!entry.plan || (on_gpu && entry.plan->program().gpus.empty())) return false;
    return entry.users == 0 || entry.has_spare_slot();
  });
}

bool Cache::release(bool on_gpu) {
  Lock lock = lock_or_give_up(mutex_);
  if (!lock) return false;
  const auto entry = find_releasable(on_gpu);
  if (entry == entries_.end()) return true;  // Another thread was quicker, so look again.
  // A slot needs its plan, which another thread may evict once the lock is free.
  std::shared_ptr<const Prepared> plan = entry->plan;
  std::unique_ptr<Slot> slot;
  Entries removed;
  // A slot is much cheaper to make again than a plan.
  if (entry->has_spare_slot()) {
    slot = std::move(entry->idle.front());
    entry->idle.erase(entry->idle.begin());
    count_slot(*entry, -1);
  } else {
    ++statistics_.evictions;
    removed = remove(entry);
  }
  announce_change();
  ++releasing_threads;
  lock.unlock();
  slot.reset();
  removed.clear();
  plan.reset();
  --releasing_threads;
  return true;
}

void Cache::forget_other_threads() {
  const Lock lock(mutex_);
  for (FairQueue* queue : {&for_plan_, &for_entry_, &for_bytes_}) queue->forget_other_threads();
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    entry->for_slot.forget_other_threads();
    entry->users = 0;
    auto slots = std::ssize(entry->idle);
    for (const Lease* lease = Lease::innermost_; lease; lease = lease->outer_) {
      if (lease->cache_ != this || lease->entry_ != entry) continue;
      ++entry->users;
      if (lease->slot_) ++slots;
    }
    // The other slots stopped in the middle of a call, and can be neither used nor destroyed.
    while (entry->slot_count > slots) count_slot(*entry, -1);
    if (!entry->plan && entry->users == 0) remove(entry);
  }
}

}  // namespace weft::plan
