#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// Python's `start:stop:step`. `Slice{}` is the whole axis.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

/// Python's `...`: all axes that no other index names.
struct Ellipsis {};
inline constexpr Ellipsis ellipsis;

/// Python's `None`: a new axis of size 1.
struct NewAxis {};
inline constexpr NewAxis new_axis;

/// One entry of `x(...)`. A tensor holds integer indices or a boolean mask.
class Index {
 public:
  using Value = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Tensor>;

  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Index(T position) : value_(static_cast<std::int64_t>(position)) {}
  Index(Slice slice) : value_(slice) {}
  Index(Ellipsis) : value_(ellipsis) {}
  Index(NewAxis) : value_(new_axis) {}
  Index(const Tensor& indices) : value_(indices) {}

  const Value& value() const { return value_; }

 private:
  Value value_;
};

/// `x(...)` with a list of indices that is built at run time.
Tensor index(const Tensor& x, std::span<const Index> indices);

/// The view that `x(...)` gives. Assigning to that expression writes to `x`. Once it has a name, it
/// is a handle like any other.
class Region : public Tensor {
 public:
  explicit Region(Tensor view) : Tensor(std::move(view)) {}
  Region(const Region&) = default;
  Region(Region&&) = default;
  ~Region() = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  void operator=(const Region& source) && { copy_(source); }
  void operator=(const Tensor& source) && { copy_(source); }
  void operator=(Scalar value) && { fill_(value); }
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  Region& operator=(const Region& other) & = default;
  Region& operator=(const Tensor& other) & {
    Tensor::operator=(other);
    return *this;
  }
};

/// The copy that `x(...)` gives for indices that are tensors. Changing it would not change `x`, so
/// that does not compile until it has a name. To write, use `index_put_`.
class Gathered : public Tensor {
 public:
  explicit Gathered(Tensor copy) : Tensor(std::move(copy)) {}
  Gathered(const Gathered&) = default;
  Gathered(Gathered&&) = default;
  ~Gathered() = default;

  Gathered& operator=(const Gathered& other) & = default;
  Gathered& operator=(const Tensor& other) & {
    Tensor::operator=(other);
    return *this;
  }
  void operator+=(const Operand& other) const& { add_(other); }
  void operator-=(const Operand& other) const& { sub_(other); }
  void operator*=(const Operand& other) const& { mul_(other); }
  void operator/=(const Operand& other) const& { div_(other); }
  void operator+=(const Operand&) && = delete;
  void operator-=(const Operand&) && = delete;
  void operator*=(const Operand&) && = delete;
  void operator/=(const Operand&) && = delete;
};

template <class... Indices>
auto Tensor::operator()(const Indices&... indices) const {
  const std::array<Index, sizeof...(Indices)> list{Index(indices)...};
  if constexpr ((std::derived_from<Indices, Tensor> || ...) ||
                (std::same_as<Indices, Index> || ...)) {
    return Gathered(index(*this, list));
  } else {
    return Region(index(*this, list));
  }
}

}  // namespace weft

#pragma GCC visibility pop
