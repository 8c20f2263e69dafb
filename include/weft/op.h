#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// A set of positions in an op's list of inputs or of outputs: `{0, 2}`, `{}` or `all()`.
class Positions {
 public:
  constexpr Positions() = default;
  constexpr Positions(std::initializer_list<int> positions) {
    for (const int position : positions) add(position);
  }
  static constexpr Positions all() {
    Positions every;
    every.bits_ = ~std::uint64_t{0};
    return every;
  }

  /// Positions from 63 on are in the set together or not at all.
  constexpr void add(std::size_t position) { bits_ |= bit(position); }
  constexpr bool contains(std::size_t position) const { return (bits_ & bit(position)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }

 private:
  static constexpr std::uint64_t bit(std::size_t position) {
    return std::uint64_t{1} << (position < 63 ? position : 63);
  }

  std::uint64_t bits_ = 0;
};

/// What an op declares about itself.
struct Traits {
  /// The inputs that it changes in place.
  Positions writes = {};
  /// The inputs that its kernels want contiguous. Others come as they are.
  Positions contiguous = {};
  /// The outputs that gradients flow through, if they are floating point.
  Positions differentiable = Positions::all();
  /// The outputs are views of the first input, so the op needs no kernel.
  bool view = false;
  /// It draws random numbers, so two calls are never the same work.
  bool random = false;
  /// It reads each element before it writes that element and no later, so an input may be the very
  /// memory that it writes.
  bool elementwise = false;
};

/// What an op's gradient rule needs kept.
struct Saved {
  Positions inputs = {};
  Positions outputs = {};
};

/// What a gradient rule is given. Tensors that the op did not ask to have saved are undefined.
struct Backward {
  const Specs& specs;  ///< Of the inputs.
  Tensors in;
  Tensors out;
  /// One per differentiable output. It is zero where nothing depends on that output.
  Tensors grads;
  /// The inputs whose gradients are wanted.
  Positions needs;
};

/// One named value that configures an op.
struct OpParameter {
  std::string_view name;
  std::variant<Scalar, Shape, std::string> value;

  bool operator==(const OpParameter&) const = default;
};

using OpParameters = std::vector<OpParameter>;

/// An operation: built-in ones and users' own derive from this class, and run through `apply`.
///
/// To compute, `apply` tries the forward for the device's kind, then `portable`, then `definition`.
/// An op is a copyable value that holds its parameters. It must hold no tensors: those are inputs.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;

  /// Checks the inputs, throwing `Error`, and describes the outputs. They go on the inputs' device,
  /// or without inputs on the one that they name. An op that only writes its inputs has none.
  virtual Specs outputs(const Specs& in) const = 0;

  /// Fills `out` on the CPU. Returning false, with nothing written, declines these inputs.
  virtual bool cpu(const Tensors& in, const Tensors& out) const;

  // The same for the other kinds of device.
  virtual bool cuda(const Tensors& in, const Tensors& out) const;
  virtual bool rocm(const Tensors& in, const Tensors& out) const;
  virtual bool metal(const Tensors& in, const Tensors& out) const;
  virtual bool vulkan(const Tensors& in, const Tensors& out) const;

  /// Fills `out` on any device, with tile kernels or in-place ops. It may decline too.
  virtual bool portable(const Tensors& in, const Tensors& out) const;

  /// The outputs, computed with other ops. An empty list, the default, means that there is none.
  virtual Tensors definition(const Tensors& in) const;

  /// The gradient of each input, computed with ops. An undefined tensor stands for zero, and
  /// missing ones at the end are undefined. An empty list, the default, means that there is no
  /// rule: `definition` is differentiated instead, and without one the backward pass is an error.
  virtual Tensors backward(const Backward& context) const;

  /// What `backward` reads when the gradients of `needs` are wanted. By default, everything.
  virtual Saved saved(Positions needs) const;

  virtual Traits traits() const;

  /// The values that tell two ops of one name apart.
  virtual OpParameters parameters() const;

 protected:
  Op() = default;
  Op(const Op&) = default;
  Op(Op&&) = default;
  Op& operator=(const Op&) = default;
  Op& operator=(Op&&) = default;
};

/// Writes `softmax(dim=1)`.
std::string to_string(const Op& op);

namespace detail {

using CopyOp = std::unique_ptr<const Op> (*)(const Op&);
Tensors apply(const Op& op, CopyOp copy, const Tensors& inputs);

}  // namespace detail

/// Checks the inputs, runs `op` and records it for `backward`. An absent input is `Tensor()`.
template <std::derived_from<Op> T>
Tensors apply(const T& op, const Tensors& inputs) {
  // The op is copied to the heap only if something has to remember it.
  const detail::CopyOp copy = [](const Op& original) {
    return std::unique_ptr<const Op>(new T(static_cast<const T&>(original)));
  };
  return detail::apply(op, copy, inputs);
}

}  // namespace weft

#pragma GCC visibility pop
