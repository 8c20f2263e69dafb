#pragma once

#include <array>
#include <atomic>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include <weft/op.h>
#include <weft/tile/control.h>
#include <weft/tile/math.h>

namespace weft {

class MapProgram;

/// The dtypes that an elementwise op takes.
enum class Takes : std::uint8_t {
  floats,
  numbers,   ///< Floats and integers.
  integers,  ///< Integers and bool.
  anything,
  truths,  ///< Any mix of dtypes, read as whether they are nonzero.
  /// Any mix of floats, computed in the first one's compute dtype. For updates in place.
  mixed_floats,
};

/// What a plain number among the operands is for, which decides the values that it may have.
enum class NumberUse : std::uint8_t {
  arithmetic,  ///< It keeps the precision of the compute dtype.
  compared,    ///< It is rounded as the tensor's elements were.
  stored,      ///< It may become an element, so it must be in the dtype's range.
};

struct MapOptions {
  Takes takes = Takes::floats;
  NumberUse numbers = NumberUse::arithmetic;
  /// The operands that are bool, whatever the dtype of the others.
  Positions masks = {};
};

/// An elementwise op, defined by one scalar expression:
///
///     static constinit Map op("snake", {}, [](Value v, Value a) { return v + sin(a * v); });
///     return op({x, 0.5});
///
/// Its kernel and its gradient both come from that expression. A second lambda may state a more
/// stable gradient, of the first operand alone; it takes the operands, the result and the result's
/// gradient. The lambdas capture nothing, so a `Map` needs no initialization at run time, and they
/// run once per compute dtype, on first use.
class Map {
 public:
  template <class Expression>
  constexpr Map(std::string_view name, MapOptions options, Expression /*expression*/)
      : name_(name), options_(options), expression_(&call<Expression>) {}
  template <class Expression, class Gradient>
  constexpr Map(std::string_view name, MapOptions options, Expression /*expression*/,
                Gradient /*gradient*/)
      : name_(name),
        options_(options),
        expression_(&call<Expression>),
        gradient_(&call<Gradient>) {}

  /// The result has the broadcast shape, and the operands' dtype unless it is bool.
  Tensor operator()(std::initializer_list<Operand> operands) const;

  /// Writes the result to the first operand, and returns that. An expression may return several
  /// `tile::Values`, which go to as many leading operands, all of one shape.
  Tensor in_place(std::initializer_list<Operand> operands) const;

 private:
  using Callback = tile::Values (*)(const tile::Values&);

  template <class Lambda>
  static tile::Values call(const tile::Values& arguments) {
    return unpack<Lambda>(arguments);
  }

  /// Calls the lambda with as many of `arguments` as it has parameters.
  template <class Lambda, class... Taken>
  static tile::Values unpack(const tile::Values& arguments, Taken... taken) {
    if constexpr (std::is_invocable_v<Lambda, Taken...>) {
      return tile::Values{Lambda()(taken...)};
    } else {
      return unpack<Lambda>(arguments, taken..., arguments.at(sizeof...(Taken)));
    }
  }

  const MapProgram& program(DType dtype, std::size_t operand_count) const;
  Tensors run(std::initializer_list<Operand> operands, bool in_place) const;

  std::string_view name_;
  MapOptions options_;
  Callback expression_;
  Callback gradient_ = nullptr;
  // By compute dtype. They are never freed, so graphs and static destructors can rely on them.
  mutable std::array<std::atomic<const MapProgram*>, 4> programs_ = {};
};

}  // namespace weft
