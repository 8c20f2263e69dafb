#include "gpu/checks.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "core/fail.h"

namespace weft::gpu {
namespace {

// A ring, with a word for every launch that can be unfinished.
constexpr std::int64_t status_count =
    std::int64_t{Queue::unfinished_batches} * Queue::commands_per_batch;
constexpr std::int64_t status_spacing = 16;
// Only the first of a list is thrown, so a program that never looks need not keep them all.
constexpr std::size_t most_failures_kept = 32;

std::int64_t status_offset(std::uint64_t number) {
  return static_cast<std::int64_t>(number % status_count) * status_spacing;
}

/// Unlike a `std::thread::id`, it is not given to another thread later.
std::uint64_t this_thread_number() {
  static constinit std::atomic<std::uint64_t> count = 0;
  thread_local const std::uint64_t number = ++count;
  return number;
}

}  // namespace

struct Checks::Check {
  [[noreturn]] void raise() const {
    const tile::Failure& failure = (*failures)[std::min<std::size_t>(status, failures->size()) - 1];
    // The constructor would name the op that reads, and not the one that failed.
    Error error(failure.kind, "");
    static_cast<std::runtime_error&>(error) = std::runtime_error(op + ": " + failure.message);
    throw Error(error);
  }

  std::uint64_t number;
  Ticket ticket;
  std::uint64_t thread;
  std::string op;
  Failures failures;
  bool finished = false;
  std::uint32_t status = 0;
  std::uint64_t reported_at = 0;
};

Address Checks::next_status() {
  if (!statuses_.host) {
    statuses_ = allocate_or_fail(driver_, status_count * status_spacing, Driver::Memory::staging);
  }
  read_statuses();
  std::memset(statuses_.host + status_offset(count_), 0, status_spacing);
  return statuses_.address + status_offset(count_);
}

void Checks::note_launch(std::span<const Use> uses, const Failures& failures, std::string_view op) {
  read_statuses();
  List inherited;
  for (const Use& use : uses) {
    const auto found = use.writes ? sources_.end() : sources_.find(use.block);
    if (found == sources_.end()) continue;
    const List& list = found->second.checks;
    inherited.insert(inherited.end(), list.begin(), list.end());
  }
  if (failures && !failures->empty()) {
    unfinished_.push_back(std::make_shared<Check>(
        Check{count_++, queue_.last(), this_thread_number(), std::string(op), failures}));
    inherited.push_back(unfinished_.back());
  }
  for (const Use& use : uses) {
    if (!use.writes || (inherited.empty() && !sources_.contains(use.block))) continue;
    Sources& sources = sources_[use.block];
    List& list = sources.checks;
    // Whoever writes to a tensor after hearing of its failure is taken to be repairing it.
    std::erase_if(list, [&](const auto& check) { return check->reported_at > sources.written_at; });
    sources.written_at = ++clock_;
    list.insert(list.end(), inherited.begin(), inherited.end());
    tidy(list);
    if (list.empty()) sources_.erase(use.block);
  }
}

void Checks::report_for(Address block) {
  read_statuses();
  const auto found = sources_.find(block);
  if (found == sources_.end()) return;
  const Check* first = nullptr;
  const auto untold = untold_.find(this_thread_number());
  for (const auto& check : found->second.checks) {
    if (check->status == 0) continue;
    check->reported_at = ++clock_;
    if (untold != untold_.end()) std::erase(untold->second, check);
    if (!first) first = check.get();
  }
  if (untold != untold_.end() && untold->second.empty()) untold_.erase(untold);
  if (first) first->raise();
}

void Checks::report_own() {
  read_statuses();
  const auto untold = untold_.extract(this_thread_number());
  if (!untold) return;
  for (const auto& check : untold.mapped()) check->reported_at = ++clock_;
  untold.mapped().front()->raise();
}

void Checks::read_statuses() {
  while (!unfinished_.empty() && unfinished_.front()->ticket <= queue_.finished()) {
    const std::shared_ptr<Check>& check = unfinished_.front();
    std::memcpy(&check->status, statuses_.host + status_offset(check->number),
                sizeof check->status);
    check->finished = true;
    if (check->status != 0) {
      List& untold = untold_[check->thread];
      if (untold.size() < most_failures_kept) untold.push_back(check);
    }
    unfinished_.pop_front();
  }
}

/// Leaves each launch once, in order, and drops those that have passed.
void Checks::tidy(List& list) {
  std::erase_if(list, [](const auto& check) { return check->finished && check->status == 0; });
  std::sort(list.begin(), list.end(),
            [](const auto& a, const auto& b) { return a->number < b->number; });
  list.erase(std::unique(list.begin(), list.end()), list.end());
  // Launches finish in order, so those that have failed come first.
  const auto failed_end =
      std::find_if(list.begin(), list.end(), [](const auto& check) { return !check->finished; });
  if (std::cmp_greater(failed_end - list.begin(), most_failures_kept)) {
    list.erase(list.begin() + most_failures_kept, failed_end);
  }
}

}  // namespace weft::gpu
