#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "plan/buckets.h"
#include "plan/tracer.h"

namespace weft::plan {

/// Remembers for which calls the varying axes without a `fill` may be padded. Threads may share it.
class PaddingProofs {
 public:
  /// Whether `function` gives the same for the inputs of `exact`, which has only the axes with a
  /// `fill` padded, if the other axes are padded too. A new size takes two traces to decide.
  /// `prefix` stands for the function.
  bool allows(const std::string& prefix, const Function& function, const Padded& exact);

  /// Forgets the functions whose prefix begins so.
  void clear(std::string_view prefix);
  /// Forgets what rests on tensors that have moved to other memory.
  void drop_dead();

 private:
  struct Verdict {
    bool is_harmless;
    Assumptions assumptions;  ///< Of the trace. A batch norm, say, mixes rows only in training.
  };

  template <class Test>
  void drop_if(const Test& test);

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Verdict>> verdicts_;
};

}  // namespace weft::plan
