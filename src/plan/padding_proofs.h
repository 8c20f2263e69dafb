#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/fork.h"
#include "plan/buckets.h"
#include "plan/tracer.h"

namespace weft::plan {

/// Remembers for which calls the varying axes without a `fill` may be padded. Threads may share it.
class PaddingProofs {
 public:
  /// Whether padding the axes without a `fill` provably leaves the results of `function` unchanged.
  /// In `exact`, only the axes with a `fill` are padded so far. A new size takes two traces to
  /// decide. `prefix` is the function's prefix for cache keys.
  bool allows(const std::string& prefix, const Function& function, const Padded& exact);

  /// Forgets the verdicts whose keys start with `prefix`.
  void clear(std::string_view prefix);
  /// Forgets the verdicts whose guards can never hold again. See `Guards::is_dead`.
  void drop_dead();

 private:
  struct Verdict {
    bool is_harmless;
    /// The trace's guards. A verdict depends on them: a batch norm, say, mixes rows only in
    /// training.
    Guards guards;
  };

  template <class Test>
  void drop_if(const Test& test);

  Mutex mutex_;
  // Unlike a hash table it hands over entries without allocating, which a destructor relies on.
  std::map<std::string, std::shared_ptr<const Verdict>> verdicts_;
};

}  // namespace weft::plan
