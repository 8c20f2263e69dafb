#pragma once

#include <utility>

namespace weft {

/// Holds a static that is never destroyed, so that ops still work in other statics' destructors.
template <class T>
class Immortal {
 public:
  template <class... Arguments>
  explicit Immortal(Arguments&&... arguments)
      : value_(new T(std::forward<Arguments>(arguments)...)) {}

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

}  // namespace weft
