#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

#include <weft/elementwise.h>
#include <weft/optim/optimizer.h>

#include "ops/elementwise/map.h"

namespace weft::optim {

/// An in-place `Map` of mixed floats that a flag on the device can turn off, so that a step which
/// may be skipped needs no copies to go back to.
template <class Expression>
class UpdateKernel {
 public:
  constexpr UpdateKernel(std::string_view name, Expression expression)
      : plain_(name, {.takes = Takes::mixed_floats}, expression),
        skippable_(name, {.takes = Takes::mixed_floats}, Skippable()) {}

  /// `skip` is undefined, or a float without axes. Unless that is 0, the operands keep their
  /// values.
  template <class... Each>
  void operator()(const Tensor& skip, const Each&... operands) const {
    skip.defined() ? skippable_.in_place({operands..., skip}) : plain_.in_place({operands...});
  }

 private:
  static constexpr std::size_t arity =
      detail::count_parameters<Expression>(std::index_sequence<0>());

  /// The expression with the flag as one more operand.
  struct Skippable {
    template <class... Each>
      requires(sizeof...(Each) == arity + 1)
    tile::Values operator()(Each... each) const {
      const tile::Values operands = {each...};
      tile::Values results =
          detail::on_lists(Expression(), std::make_index_sequence<arity>())(operands);
      const tile::Value skips = operands[arity] != 0;
      for (std::size_t i = 0; i < results.size(); ++i) {
        results[i] = where(skips, operands[i], results[i]);
      }
      return results;
    }
  };

  Map plain_;
  Map skippable_;
};

/// A `Rule::update` that is one `UpdateKernel`. It allocates no tensor and refuses nothing, so a
/// step keeps no backup for it. It takes a 16-bit gradient as it is.
struct FusedUpdate {
  void operator()(const Update& update) const { run(update, Tensor()); }

  std::function<void(const Update&, const Tensor& skip)> run;
};

}  // namespace weft::optim
