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
  /// The inputs that its kernels need contiguous. `apply` copies them if necessary, and `outputs`
  /// gets their contiguous specs. Other inputs may have any strides.
  Positions contiguous = {};
  /// The outputs that gradients flow through, if they are floating point.
  Positions differentiable = Positions::all();
  /// The outputs are views of the first input, so the op needs no kernel.
  bool view = false;
  /// It draws random numbers, so a plan never merges, drops or constant-folds its calls.
  bool random = false;
  /// It never reads an element after writing it. So an input that exactly aliases a written one, as
  /// in `x.add_(x)`, need not be copied first.
  bool elementwise = false;
  /// Its type, name and `parameters` identify it completely, and its forwards have no side effects
  /// other than `writes`. A plan may then replay its GPU launches. Unless it writes or is `random`,
  /// it is also subject to common subexpression and dead code elimination, and constant folding.
  bool pure = false;
  /// A plan may call `cpu_with_epilogue`.
  bool cpu_epilogue = false;
  /// A plan may call `portable_with_epilogue`.
  bool portable_epilogue = false;
  /// Its CPU forwards also take a first output that is a slice of a larger contiguous tensor, so a
  /// plan may have it write straight into a concatenation.
  bool sliced_output = false;
  /// It only rearranges its one input, which `unpacked` gives back.
  bool lossless = false;
  /// The outputs go to the devices that `outputs` names, and not to that of the inputs.
  bool chooses_device = false;
  /// It is a single kernel launch, so the profiler lists it as a launch and not as an op.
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

  /// Checks the inputs, throwing `Error`, and infers the outputs' specs. Outputs go on the inputs'
  /// device, or without inputs on the device in their spec. A purely in-place op has no outputs.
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

  /// The op's decomposition: its outputs, computed with other ops. It is the fallback when no
  /// kernel takes the inputs. An empty list, the default, means that the op has no definition.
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

  // Hooks through which a plan optimizes a `pure` op. Built-in ops use the same hooks, and each
  // default opts out. Those that return tensors are traced, as a compiled function is. `constant`
  // marks the inputs that stay the same from call to call, such as weights.

  /// For an elementwise op, the scalar expression of its one output. It lets a plan fuse the op.
  virtual std::optional<Formula> formula(const Specs& in) const;

  /// For an op that is only a reduction, its kind and axes. It lets a plan fuse the op with the
  /// elementwise ops around it.
  virtual std::optional<AxisReduction> axis_reduction() const;

  /// For an op that is one of a few that a plan looks for, which one.
  virtual std::optional<KnownOp> known_as(const Specs& in) const;

  /// The outputs, computed with other pure ops, some of which take only constant inputs: one that
  /// packs a weight, say. The plan constant-folds those. An empty list keeps the op as it is.
  virtual Tensors prepacked(const Tensors& in, Positions constant) const;

  /// For a `lossless` op, such as one that packs a weight: its input, computed from its output. The
  /// packed copy of a weight from a `RawFile` then replaces the original in memory.
  virtual Tensor unpacked(const Tensor& packed, const Spec& input) const;

  /// Forms of `cpu` and `portable` that also apply a fused epilogue to the first output. They are
  /// called only for an op with the matching trait, and may decline. See `<weft/epilogue.h>`.
  virtual bool cpu_with_epilogue(const Tensors& in, const Tensors& out,
                                 const Epilogue& epilogue) const;
  virtual bool portable_with_epilogue(const Tensors& in, const Tensors& out,
                                      const Epilogue& epilogue) const;

  /// Whether a plan may call `in_channels_last`. The first input and the one output are images of
  /// [batch, channels, ...].
  virtual ChannelsLast channels_last(const Specs& in, Positions constant) const;
  /// The output, computed with other ops so that its channels are innermost in memory. The inputs
  /// may come in any layout.
  virtual Tensor in_channels_last(const Tensors& in) const;

  /// For an op that only scales and shifts each channel of its first input, as a batch norm in eval
  /// mode does: the scale and shift, computed from its other inputs.
  virtual std::optional<ChannelAffine> channel_affine(const Tensors& in) const;
  /// New inputs with which this op gives its output with `affine` already applied, as when a batch
  /// norm is folded into a convolution's weight and bias. An empty list declines.
  virtual Tensors fold_affine(const Tensors& in, Positions constant,
                              const ChannelAffine& affine) const;

  /// The outputs, computed with other ops from `unpadded`, where the first of `in` is that tensor
  /// with zeros around it: `before[i]` at the start of axis i. An empty list declines.
  virtual Tensors fold_padding(const Tensors& in, const Tensor& unpadded,
                               const Shape& before) const;

  /// Whether `axis` of its outputs (for an in-place op, of what it writes) acts as a batch axis:
  /// slice i of the result comes from slice i of the batched inputs and the whole of the others, by
  /// the same function for every i. If so, returns each input's batch axis, like `in_dims` of vmap.
  /// It lets a plan pad a `VaryingAxis`. The default handles any op with a `formula`.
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
  // The op is copied to the heap only if autograd or a trace has to keep it.
  const detail::CopyOp copy = [](const Op& original) {
    return std::unique_ptr<const Op>(new T(static_cast<const T&>(original)));
  };
  return detail::apply(op, copy, inputs);
}

}  // namespace weft

#pragma GCC visibility pop
