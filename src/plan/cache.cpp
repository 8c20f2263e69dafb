#include "plan/cache.h"

#include <algorithm>

#include <weft/threads.h>

#include "core/fail.h"

namespace weft::plan {
namespace {

/// One call running, one queued and one being written.
constexpr int usual_gpu_slots = 3;

bool is_done(const std::unique_ptr<Slot>& slot) { return slot->progress().is_done(); }

}  // namespace

Cache::Cache(const PlanCacheOptions& options) : options_(options) {
  if (options.max_entries < 1 || options.max_bytes.value_or(0) < 0) {
    fail(ErrorKind::argument, "expected max_entries of 1 or more and max_bytes of 0 or more");
  }
}

Cache::Lease::~Lease() {
  if (!cache_) return;
  Entries removed;
  const Lock lock(cache_->mutex_);
  if (slot_) entry_->idle.push_back(std::move(slot_));
  if (--entry_->users == 0 && !entry_->is_listed) removed = cache_->remove(entry_);
  cache_->changed_.notify_all();
}

std::optional<Cache::Lease> Cache::acquire(const Request& request) {
  while (true) {
    std::optional<Lease> lease = find_or_prepare(request);
    if (!lease) return {};
    if (lease->is_fresh_ || lease->plan()->is_current()) {
      if (!lend_slot(*lease, request)) return {};
      return lease;
    }
    const Lock lock(mutex_);
    --statistics_.hits;
    unlist(*lease->entry_);
  }
}

std::optional<Cache::Lease> Cache::find_or_prepare(const Request& request) {
  Lock lock(mutex_);
  while (true) {
    const auto found = by_key_.find(request.key);
    if (found != by_key_.end() && found->second->plan) {
      entries_.splice(entries_.end(), entries_, found->second);
      ++statistics_.hits;
      ++found->second->users;
      return Lease(*this, found->second);
    }
    if (found == by_key_.end()) {
      if (std::ssize(entries_) < options_.max_entries) break;
      if (evict(lock, request.may_wait)) continue;
    }
    if (!request.may_wait) return {};
    changed_.wait(lock);
  }

  const auto entry = entries_.insert(entries_.end(), {.key = request.key, .users = 1});
  ++statistics_.misses;
  by_key_[entry->key] = entry;
  lock.unlock();
  Lease lease(*this, entry);
  lease.is_fresh_ = true;
  try {
    std::shared_ptr<const Prepared> plan = request.prepare();
    const std::int64_t needed = plan->program().arena.bytes() + plan->program().constant_bytes();
    if (needed > options_.max_bytes.value_or(needed)) {
      fail(ErrorKind::out_of_memory, "the plan needs {} bytes, but its cache has max_bytes = {}",
           needed, options_.max_bytes.value_or(0));
    }
    const Lock again(mutex_);
    entry->plan = std::move(plan);
    changed_.notify_all();
  } catch (...) {
    const Lock again(mutex_);
    unlist(*entry);
    throw;
  }
  return lease;
}

bool Cache::lend_slot(Lease& lease, const Request& request) {
  Entry& entry = *lease.entry_;
  const Program& program = entry.plan->program();
  const int limit = request.slots.value_or(program.gpus.empty() ? num_threads() : usual_gpu_slots);
  Lock lock(mutex_);
  const auto take = [&](auto slot) {
    lease.slot_ = std::move(*slot);
    entry.idle.erase(slot);
    lock.unlock();
    lease.slot_->progress().wait();
    return true;
  };
  while (true) {
    // The slot that was used last is the likeliest to be in the CPU's cache.
    const auto done = std::find_if(entry.idle.rbegin(), entry.idle.rend(), is_done);
    if (done != entry.idle.rend()) return take(std::prev(done.base()));
    if (entry.slot_count < limit) {
      const std::int64_t needed = statistics_.bytes + cost_of_slot(entry);
      if (needed <= options_.max_bytes.value_or(needed)) break;
      if (evict(lock, request.may_wait)) continue;
    }
    if (!request.may_wait) return false;
    if (!entry.idle.empty()) return take(entry.idle.begin());
    changed_.wait(lock);
  }

  // So that giving a slot back cannot fail.
  entry.idle.reserve(entry.slot_count + 1);
  count_slot(entry, 1);
  lock.unlock();
  try {
    lease.slot_ = std::make_unique<Slot>(program);
  } catch (...) {
    lock.lock();
    count_slot(entry, -1);
    if (entry.slot_count == 0) unlist(entry);
    throw;
  }
  return true;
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
    changed_.notify_all();
    return true;
  }
  // One that only waits for its GPU will be idle after that.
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

void Cache::unlist(Entry& entry) {
  if (std::exchange(entry.is_listed, false)) by_key_.erase(entry.key);
}

Cache::Entries Cache::remove(Entries::iterator entry) {
  unlist(*entry);
  while (entry->slot_count > 0) count_slot(*entry, -1);
  Entries removed;
  removed.splice(removed.end(), entries_, entry);
  return removed;
}

std::int64_t Cache::cost_of_slot(const Entry& entry) const {
  const Program& program = entry.plan->program();
  std::int64_t bytes = program.arena.bytes();
  for (const std::shared_ptr<Constant>& constant : program.constants) {
    if (!constant_users_.contains(constant.get())) bytes += constant->storage()->bytes;
  }
  return bytes;
}

void Cache::count_slot(Entry& entry, int change) {
  if (change > 0) statistics_.bytes += cost_of_slot(entry);
  for (const std::shared_ptr<Constant>& constant : entry.plan->program().constants) {
    if ((constant_users_[constant.get()] += change) == 0) constant_users_.erase(constant.get());
  }
  if (change < 0) statistics_.bytes -= cost_of_slot(entry);
  entry.slot_count += change;
  statistics_.slots += change;
}

PlanCache::Statistics Cache::statistics() const {
  const Lock lock(mutex_);
  PlanCache::Statistics now = statistics_;
  now.entries = std::ssize(entries_);
  return now;
}

void Cache::clear(std::string_view prefix) {
  Entries removed;
  const Lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->users == 0 && entry->key.starts_with(prefix)) {
      removed.splice(removed.end(), remove(entry));
    }
  }
  changed_.notify_all();
}

}  // namespace weft::plan

namespace weft {

PlanCache::PlanCache(const PlanCacheOptions& options) {
  const OpScope scope("PlanCache");
  cache_ = std::make_shared<plan::Cache>(options);
}

PlanCache::Statistics PlanCache::statistics() const { return cache_->statistics(); }

void PlanCache::clear() const { cache_->clear({}); }

}  // namespace weft
