#pragma once

#include <memory>
#include <string>

#include <weft/tile/kernel.h>

#pragma GCC visibility push(default)

namespace weft::tile {

/// Makes a kernel step by step, for programs that generate them. While it lives, the tile
/// operations of this thread append their instructions to it.
///
///     tile::Builder builder("negate");
///     const tile::Out x = builder.output(DType::f32, 1);
///     x.store({0}, -x.load({0}, {64}));
///     const tile::Kernel negate = builder.finish();
class Builder {
 public:
  explicit Builder(std::string name);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // Each adds a parameter. A launch passes them in this order, with just these dtypes and ranks.

  In input(DType dtype, int dim);
  Out output(DType dtype, int dim);
  Value scalar(DType dtype);

  /// The instructions so far, in readable form.
  std::string ir() const;

  /// A kernel of the instructions so far.
  Kernel finish() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace weft::tile

#pragma GCC visibility pop
