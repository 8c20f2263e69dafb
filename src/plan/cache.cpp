#include "plan/cache.h"

#include <algorithm>
#include <atomic>

#include "core/fail.h"
#include "core/memory_pressure.h"
#include "cpu/threads/thread_pool.h"

namespace weft::plan {
namespace {

/// One call running, one queued and one being written.
constexpr int usual_gpu_slots = 3;

bool is_done(const std::unique_ptr<Slot>& slot) { return slot->progress().is_done(); }

constinit std::atomic<std::uint64_t> plan_uses = 0;

}  // namespace

Cache::Cache(const PlanCacheOptions& options) : options_(options) {
  if (options.max_entries < 1 || options.max_bytes.value_or(0) < 0) {
    fail(ErrorKind::argument, "expected max_entries of 1 or more and max_bytes of 0 or more");
  }
}

Cache::Lease::Lease() : outer_(std::exchange(innermost_, this)) {}

Cache::Lease::~Lease() {
  release();
  innermost_ = outer_;
}

void Cache::Lease::release() {
  Cache* const cache = std::exchange(cache_, nullptr);
  if (!cache) return;
  Entries removed;
  const Lock lock(cache->mutex_);
  if (slot_) entry_->idle.push_back(std::move(slot_));
  entry_->for_slot.wake_first();
  if (--entry_->users > 0) return;
  if (entry_->is_indexed) {
    // The plan is idle, so it can be evicted now.
    cache->for_entry_.wake_first();
    cache->for_bytes_.wake_first();
  } else {
    removed = cache->remove(entry_);
    cache->announce_change();
  }
}

bool Cache::acquire(const Request& request, Lease& lease) {
  while (find_or_prepare(request, lease)) {
    if (lease.is_fresh_ || lease.plan()->is_current()) return lend_slot(lease, request);
    Lock lock(mutex_);
    --statistics_.hits;
    unindex(*lease.entry_);
    lock.unlock();
    lease.release();
  }
  return false;
}

std::optional<Cache::Entries::iterator> Cache::find_or_insert(Lock& lock, const Request& request) {
  std::optional<FairQueue::Waiter> for_plan;
  std::optional<FairQueue::Waiter> waiter;
  while (true) {
    const auto found = by_key_.find(request.key);
    if (found != by_key_.end()) {
      if (found->second->plan) {
        entries_.splice(entries_.end(), entries_, found->second);
        ++statistics_.hits;
        return found->second;
      }
      if (!request.may_wait) return {};
      waiter.reset();
      if (!for_plan) for_plan.emplace(for_plan_, lock);
      for_plan->wait();
      continue;
    }
    if (!waiter) waiter.emplace(for_entry_, lock);
    if (waiter->may_go()) {
      if (std::ssize(entries_) < options_.max_entries) break;
      if (evict(lock, request.may_wait)) continue;
    }
    if (!request.may_wait) return {};
    if (waiter->is_overdue()) drain_oldest();
    waiter->wait();
  }
  // It joins the others only once nothing more can fail.
  Entries added;
  const auto entry = added.insert(added.end(), {.key = request.key});
  by_key_[entry->key] = entry;
  entries_.splice(entries_.end(), added);
  ++statistics_.misses;
  return entry;
}

bool Cache::find_or_prepare(const Request& request, Lease& lease) {
  Lock lock(mutex_);
  const std::optional<Entries::iterator> entered = find_or_insert(lock, request);
  if (!entered) return false;
  const auto entry = *entered;
  ++entry->users;
  entry->last_use = plan_uses.fetch_add(1, std::memory_order_relaxed);
  lease.cache_ = this;
  lease.entry_ = entry;
  lease.is_fresh_ = !entry->plan;
  lock.unlock();
  if (!lease.is_fresh_) return true;
  try {
    std::shared_ptr<const Prepared> plan = request.prepare();
    const std::int64_t needed = plan->program().arena.bytes() + plan->program().constant_bytes();
    if (needed > options_.max_bytes.value_or(needed)) {
      fail(ErrorKind::out_of_memory, "the plan needs {} bytes, but its cache has max_bytes = {}",
           needed, options_.max_bytes.value_or(0));
    }
    const Lock again(mutex_);
    entry->plan = std::move(plan);
    announce_change();
  } catch (...) {
    const Lock again(mutex_);
    unindex(*entry);
    announce_change();
    throw;
  }
  return true;
}

std::optional<std::unique_ptr<Slot>> Cache::await_slot(Lock& lock, Entry& entry, int limit,
                                                       bool may_wait) {
  FairQueue::Waiter waiter(entry.for_slot, lock);
  const auto take = [&](auto place) {
    std::unique_ptr<Slot> slot = std::move(*place);
    entry.idle.erase(place);
    waiter.leave(!entry.idle.empty() || entry.slot_count < limit);
    return slot;
  };
  // A plan without any slot has none to wait for, so it queues for room under `max_bytes`. While it
  // is queued, other plans may not allocate more slots.
  FairQueue::Waiter for_bytes(for_bytes_, lock);
  while (true) {
    if (entry.slot_count == 0 || waiter.may_go()) {
      // The slot that was used last is the likeliest to be in the CPU's cache.
      const auto done = std::find_if(entry.idle.rbegin(), entry.idle.rend(), is_done);
      if (done != entry.idle.rend()) return take(std::prev(done.base()));
      if (entry.slot_count < limit && for_bytes.may_go()) {
        const std::int64_t needed = statistics_.bytes + cost_of_slot(entry);
        if (needed <= options_.max_bytes.value_or(needed)) return nullptr;
        if (evict(lock, may_wait)) continue;
      }
      if (may_wait && !entry.idle.empty()) return take(entry.idle.begin());
    }
    if (!may_wait) return {};
    if (entry.slot_count > 0) for_bytes.leave();
    if (for_bytes.is_overdue()) drain_oldest();
    (entry.slot_count == 0 ? for_bytes : waiter).wait();
  }
}

std::shared_ptr<const SharedScratch> Cache::shared_scratch() {
  if (!options_.shares_scratch) return nullptr;
  const Lock lock(mutex_);
  std::shared_ptr<const SharedScratch> scratch = scratch_.lock();
  if (!scratch) scratch_ = scratch = std::make_shared<SharedScratch>();
  return scratch;
}

bool Cache::lend_slot(Lease& lease, const Request& request) {
  Entry& entry = *lease.entry_;
  const Program& program = entry.plan->program();
  int limit =
      request.slots.value_or(program.gpus.empty() ? cpu::process_threads() : usual_gpu_slots);
  Lock lock(mutex_);
  while (true) {
    std::optional<std::unique_ptr<Slot>> idle = await_slot(lock, entry, limit, request.may_wait);
    if (!idle) return false;
    if (*idle) {
      lease.slot_ = std::move(*idle);
      lock.unlock();
      lease.slot_->progress().wait();
      return true;
    }

    // So that the lease can return the slot without allocating.
    entry.idle.reserve(entry.slot_count + 1);
    count_slot(entry, 1);
    announce_change();
    lock.unlock();
    try {
      lease.slot_ = std::make_unique<Slot>(program, shared_scratch());
      return true;
    } catch (...) {
      lock.lock();
      count_slot(entry, -1);
      announce_change();
      entry.for_slot.wake_all();
      if (entry.slot_count == 0) {
        unindex(entry);
        throw;
      }
      // There is no memory for one more slot, so the call waits for one of the others.
      limit = std::min(limit, entry.slot_count);
    }
  }
}

bool Cache::evict(Lock& lock, bool may_wait) {
  auto victim = std::ranges::find_if(entries_, [](const Entry& entry) {
    return entry.users == 0 && std::ranges::all_of(entry.idle, is_done);
  });
  if (victim != entries_.end()) {
    ++statistics_.evictions;
    Entries removed = remove(victim);
    lock.unlock();
    removed.clear();
    lock.lock();
    announce_change();
    return true;
  }
  // A plan without users may still have GPU work in flight. It can be evicted once that is done.
  victim = std::ranges::find(entries_, 0, &Entry::users);
  if (victim == entries_.end() || !may_wait) return false;
  Progress pending;
  for (const std::unique_ptr<Slot>& slot : victim->idle) {
    for (const Progress::Mark& mark : slot->progress().marks) pending.marks.push_back(mark);
  }
  lock.unlock();
  pending.wait();
  lock.lock();
  return true;
}

void Cache::drain_oldest() {
  const auto is_leaving = [](const Entry& entry) {
    return !entry.is_indexed && entry.slot_count > 0;
  };
  if (std::ranges::any_of(entries_, is_leaving)) return;
  const auto oldest = std::ranges::find_if(
      entries_, [](const Entry& entry) { return entry.users > 0 && entry.slot_count > 0; });
  if (oldest == entries_.end()) return;
  ++statistics_.evictions;
  unindex(*oldest);
}

void Cache::announce_change() {
  for_plan_.wake_all();
  for_entry_.wake_all();
  for_bytes_.wake_all();
}

void Cache::unindex(Entry& entry) {
  if (std::exchange(entry.is_indexed, false)) by_key_.erase(entry.key);
}

Cache::Entries Cache::remove(Entries::iterator entry) {
  unindex(*entry);
  while (entry->slot_count > 0) count_slot(*entry, -1);
  Entries removed;
  removed.splice(removed.end(), entries_, entry);
  return removed;
}

std::int64_t Cache::cost_of_slot(const Entry& entry) const {
  const Program& program = entry.plan->program();
  std::int64_t bytes = program.arena.bytes();
  for (const std::shared_ptr<Constant>& constant : program.constants) {
    const auto users = constant_users_.find(constant.get());
    if (users == constant_users_.end() || users->second == 0) bytes += constant->storage()->bytes;
  }
  return bytes;
}

void Cache::count_slot(Entry& entry, int change) {
  const std::vector<std::shared_ptr<Constant>>& constants = entry.plan->program().constants;
  // Only this can fail, so it comes before any count changes.
  for (const std::shared_ptr<Constant>& constant : constants)
    constant_users_.try_emplace(constant.get());
  if (change > 0) statistics_.bytes += cost_of_slot(entry);
  for (const std::shared_ptr<Constant>& constant : constants) {
    if ((constant_users_[constant.get()] += change) == 0) constant_users_.erase(constant.get());
  }
  if (change < 0) statistics_.bytes -= cost_of_slot(entry);
  entry.slot_count += change;
  statistics_.slots += change;
}

void Cache::count_fallback(const char* reason) {
  const Lock lock(mutex_);
  ++statistics_.fallbacks;
  ++statistics_.fallback_reasons[reason];
}

PlanCache::Statistics Cache::statistics() const {
  const Lock lock(mutex_);
  PlanCache::Statistics now = statistics_;
  now.entries = std::ssize(entries_);
  return now;
}

std::vector<const std::shared_ptr<const Prepared>*> Cache::plans(std::string_view prefix) const {
  std::vector<const std::shared_ptr<const Prepared>*> found;
  const Lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.key.starts_with(prefix)) found.push_back(&entry.plan);
  }
  return found;
}

void Cache::clear(std::string_view prefix) {
  padding_proofs_.clear(prefix);
  Entries removed;
  const Lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->users == 0 && entry->key.starts_with(prefix)) {
      removed.splice(removed.end(), remove(entry));
    }
  }
  announce_change();
}

}  // namespace weft::plan

namespace weft {

PlanCache::PlanCache(const PlanCacheOptions& options) {
  const OpScope scope("PlanCache");
  cache_ = retry_if_out_of_heap([&] { return plan::Cache::make(options); });
}

PlanCache::Statistics PlanCache::statistics() const { return cache_->statistics(); }

void PlanCache::clear() const { cache_->clear({}); }

}  // namespace weft
