#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <weft/tensor.h>
#include <weft/tile/control.h>
#include <weft/tile/math.h>

#pragma GCC visibility push(default)

namespace weft {

/// An op that applies one scalar expression to each element, in one kernel on any device. Make it
/// with `elementwise`. It is a handle, which threads may share.
class Elementwise {
 public:
  using Function = std::function<tile::Values(const tile::Values&)>;

  /// For a number of operands that is known only at run time. The functions are those of
  /// `elementwise`, with their parameters and results in lists.
  Elementwise(std::string name, std::size_t arity, Function expression, Function gradient = {});

  // With no move constructor, a handle that was moved from stays valid.
  Elementwise(const Elementwise&) = default;
  Elementwise& operator=(const Elementwise&) = default;
  ~Elementwise() = default;

  const std::string& name() const;

  /// The operands are numbers, and tensors of one float or integer dtype, which broadcast. The
  /// result has that dtype too, unless the expression gives another type than it takes.
  [[nodiscard]] Tensor operator()(std::span<const Operand> operands) const;

  /// Writes the result to the first operand, by the rules of in-place ops, and returns that.
  Tensor in_place(std::span<const Operand> operands) const;

  // The same two, with the operands written out.

  template <std::convertible_to<Operand>... Each>
  [[nodiscard]] Tensor operator()(const Each&... each) const {
    return (*this)(std::array<Operand, sizeof...(Each)>{each...});
  }
  template <std::convertible_to<Operand>... Each>
  Tensor in_place(const Tensor& destination, const Each&... each) const {
    return in_place(std::array<Operand, 1 + sizeof...(Each)>{destination, each...});
  }

 private:
  class State;

  std::shared_ptr<State> state_;
};

namespace detail {

template <std::size_t>
using TileAt = const tile::Value&;

/// The least number of values that `Lambda` can be called with.
template <class Lambda, std::size_t... Positions>
constexpr std::size_t count_parameters(std::index_sequence<Positions...> /*positions*/) {
  constexpr std::size_t count = sizeof...(Positions);
  if constexpr (std::is_invocable_v<const Lambda&, TileAt<Positions>...>) {
    return count;
  } else if constexpr (count < 64) {
    return count_parameters<Lambda>(std::make_index_sequence<count + 1>());
  } else {
    static_assert(count == 0,
                  "the lambda must take 1 to 64 auto or tile::Value, and not be mutable");
    return 0;
  }
}

template <class Lambda, std::size_t... Positions>
Elementwise::Function on_lists(const Lambda& lambda,
                               std::index_sequence<Positions...> /*positions*/) {
  static_assert(std::is_invocable_v<const Lambda&, TileAt<Positions>...>,
                "a gradient takes the operands, the result and the result's gradient");
  return
      [lambda](const tile::Values& values) { return tile::Values{lambda(values[Positions]...)}; };
}

}  // namespace detail

/// An op from a lambda in the tile language's elementwise operations. Its gradient is derived, to
/// any order. The lambda runs once for each compute dtype, so what it captures is frozen then.
///
///     const auto snake = elementwise("snake", [](auto x, auto a) { return x + sin(a * x) / a; });
///     Tensor y = snake(x, 0.5);
template <class Expression>
Elementwise elementwise(std::string name, Expression expression) {
  constexpr std::size_t arity = detail::count_parameters<Expression>(std::index_sequence<0>());
  return {std::move(name), arity, detail::on_lists(expression, std::make_index_sequence<arity>())};
}

/// The same, with a supplied gradient. That takes the operands, the result and the result's
/// gradient, and gives the gradient of each operand: one value, or `tile::Values` in which 0 stands
/// for none. Higher orders are derived from it.
template <class Expression, class Gradient>
Elementwise elementwise(std::string name, Expression expression, Gradient gradient) {
  constexpr std::size_t arity = detail::count_parameters<Expression>(std::index_sequence<0>());
  return {std::move(name), arity, detail::on_lists(expression, std::make_index_sequence<arity>()),
          detail::on_lists(gradient, std::make_index_sequence<arity + 2>())};
}

}  // namespace weft

#pragma GCC visibility pop
