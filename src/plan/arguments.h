#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/tensor_impl.h"
#include "plan/overlap.h"

namespace weft::plan {

/// The memory that one of a graph's buffers stands for during a call.
struct Binding {
  std::shared_ptr<Storage> storage;
  std::int64_t first_byte = 0;
};

/// One per input of a graph. Inputs that share a buffer have equal ones.
using Bindings = SmallVector<Binding, 8>;

/// The inputs of a call, split into what a plan is specialized on (the cache key) and the memory
/// that is bound to it when it runs.
class Arguments {
 public:
  /// The inputs may be placeholders.
  explicit Arguments(const Tensors& inputs);

  /// The cache key: equal for two calls if one plan serves both. It includes the thread's gradient
  /// and autocast modes.
  std::string key() const;
  /// Tensors without data that are laid out, aliased and tracked as the inputs are.
  Tensors placeholders() const;

  const Tensors& tensors() const { return inputs_; }
  const Bindings& bindings() const { return bindings_; }
  /// Whether two inputs alias through different storages that borrow the same memory. Placeholders
  /// cannot express that.
  bool has_hidden_overlap() const;

 private:
  std::int64_t offset_in_binding(std::size_t position) const;

  const Tensors& inputs_;
  OverlapGroups groups_;
  SmallVector<std::size_t, 8> first_same_;  // For each input, where that very tensor first is.
  Bindings bindings_;
};

}  // namespace weft::plan
