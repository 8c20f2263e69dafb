#include "gpu/lowering/barriers.h"

#include <algorithm>
#include <optional>

namespace weft::gpu {
namespace {

using Kind = Statement::Kind;
using Accesses = std::vector<Access>;

void include(Accesses& accesses, const Accesses& more) {
  for (const Access& access : more) {
    if (std::find(accesses.begin(), accesses.end(), access) == accesses.end()) {
      accesses.push_back(access);
    }
  }
}

Accesses all_accesses(const Statement& statement) {
  Accesses accesses = statement.accesses;
  for (const Statement& inner : statement.body) include(accesses, all_accesses(inner));
  return accesses;
}

bool may_race(const Access& a, const Access& b) {
  if (a.memory != b.memory) return false;
  if (a.kind == b.kind && a.kind != Access::Kind::write) return false;
  return a.pattern.empty() || a.pattern != b.pattern;
}

std::optional<Kind> barrier_between(const Accesses& earlier, const Accesses& later) {
  std::optional<Kind> barrier;
  for (const Access& a : earlier) {
    for (const Access& b : later) {
      if (!may_race(a, b)) continue;
      if (a.memory != shared_memory) return Kind::full_barrier;
      barrier = Kind::shared_barrier;
    }
  }
  return barrier;
}

void pass_barrier(Accesses& pending, Kind barrier) {
  std::erase_if(pending, [&](const Access& access) {
    return barrier == Kind::full_barrier || access.memory == shared_memory;
  });
}

/// `pending` holds the accesses that no barrier has followed yet. Gives those after `body`.
Accesses place(Statements& body, Accesses pending) {
  for (auto at = body.begin(); at != body.end(); ++at) {
    if (at->kind == Kind::shared_barrier || at->kind == Kind::full_barrier) {
      pass_barrier(pending, at->kind);
    } else if (at->is_collective) {
      Accesses after = place(at->body, pending);
      if (at->kind != Kind::branch) {
        // The next round follows this one, and its patterns stand for other elements.
        for (Access& access : after) access.pattern.clear();
        after = place(at->body, after);
      }
      // Only a `repeat` is sure to run.
      if (at->kind == Kind::repeat) pending.clear();
      include(pending, after);
    } else {
      const Accesses accesses = all_accesses(*at);
      if (const std::optional<Kind> barrier = barrier_between(pending, accesses)) {
        at = body.insert(at, Statement{*barrier}) + 1;
        pass_barrier(pending, *barrier);
      }
      include(pending, accesses);
    }
  }
  return pending;
}

}  // namespace

void place_barriers(Statements& body) { place(body, {}); }

}  // namespace weft::gpu
