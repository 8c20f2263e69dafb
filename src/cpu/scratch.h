#pragma once

#include <cstdint>

#include "core/allocator.h"
#include "core/arithmetic.h"

namespace weft::cpu {

/// Uninitialized working memory for a kernel, aligned for any vector, from the caching allocator.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::int64_t count)
      : allocation_(Allocator::of({}), checked_mul(count, sizeof(T))) {}

  T* data() const { return static_cast<T*>(allocation_.data()); }
  T& operator[](std::int64_t i) const { return data()[i]; }

 private:
  Allocation allocation_;
};

}  // namespace weft::cpu
