#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <weft/op_facts.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

class Epilogue;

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
  /// The inputs that its kernels want contiguous, and that `outputs` sees so. Others come as they
  /// are.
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
  /// Its type, name and `parameters` tell all that it holds, and its forwards do nothing but
  /// compute its outputs and `writes`. A plan may then merge equal calls, drop unused ones, run
  /// those on constants ahead, and replay its launches.
  bool pure = false;
  /// A plan may call `cpu_with_epilogue`.
  bool cpu_epilogue = false;
  /// A plan may call `portable_with_epilogue`.
  bool portable_epilogue = false;
  /// The outputs go to the devices that `outputs` names, and not to that of the inputs.
  bool chooses_device = false;
  /// It is one launch of a kernel, and a profile lists it among those.
  bool launch = false;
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

  /// The values that tell two ops of one type and name apart.
  virtual OpParameters parameters() const;

  // What a plan may do with a `pure` op. It knows nothing else about any op, built in or not. Each
  // default says that there is nothing to gain. Members that take tensors are traced, as a compiled
  // function is, and `constant` are the inputs that stay the same from call to call.

  /// The expression that gives its one output, if it is elementwise. It is then fused.
  virtual std::optional<Formula> formula(const Specs& in) const;

  /// What it reduces, if that is all that it does. It is then fused with the formulas around it.
  virtual std::optional<AxisReduction> axis_reduction() const;

  /// The outputs, computed with other pure ops, some of which take only constant inputs: one that
  /// packs a weight, say. The plan runs those ahead. An empty list declines.
  virtual Tensors prepacked(const Tensors& in, Positions constant) const;

  /// `cpu` and `portable`, which also run the ops that follow on the first output. They are called
  /// only for an op with the matching trait, and may decline. See `<weft/epilogue.h>`.
  virtual bool cpu_with_epilogue(const Tensors& in, const Tensors& out,
                                 const Epilogue& epilogue) const;
  virtual bool portable_with_epilogue(const Tensors& in, const Tensors& out,
                                      const Epilogue& epilogue) const;

  /// Whether a plan may call `in_channels_last`. The first input and the one output are images of
  /// [batch, channels, ...].
  virtual ChannelsLast channels_last(const Specs& in, Positions constant) const;
  /// The output, computed with other ops so that its channels are innermost in memory. The first
  /// input may come in either layout.
  virtual Tensor in_channels_last(const Tensors& in) const;

  /// The scale and shift, computed from its other inputs, if it only applies those to its first.
  virtual std::optional<ChannelAffine> channel_affine(const Tensors& in) const;
  /// Its inputs, changed so that its output has `affine` applied. An empty list declines.
  virtual Tensors absorb(const Tensors& in, Positions constant, const ChannelAffine& affine) const;

  /// Whether the positions along `axis` of its outputs, or of what it writes, are independent, as
  /// the members of a batch are: each is the same function of that position along one axis of some
  /// inputs, and of the whole of the others. If so, those axes. It lets a plan pad a `VaryingAxis`.
  /// The default knows this of an op with a `formula`.
  virtual std::optional<InputAxes> independent_along(const Specs& in, int axis) const;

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
