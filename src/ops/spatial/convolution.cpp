// A convolution ties together three tensors, its input, weight and output, and is linear in each.
// Any one of them can be computed from the other two, and the gradients of each such op are the
// other two ops. So one op with three directions has derivatives of every order.

#include <weft/op.h>
#include <weft/ops/convolution.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/rearrange.h>
#include <weft/ops/reduction.h>

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/layout.h"
#include "cpu/convolution/convolution.h"
#include "ops/narrowing.h"
#include "ops/portable/convolution.h"
#include "ops/product.h"
#include "ops/spatial/channels_last.h"
#include "ops/spatial/convolution_pads.h"
#include "ops/spatial/volumes.h"
#include "ops/widened.h"

namespace weft {
namespace {

/// The tensor that is computed. The op's inputs are the other two and a bias, which may be absent.
enum class Direction : std::uint8_t {
  output,  ///< From the input and the weight.
  input,   ///< From the output and the weight.
  weight,  ///< From the input and the output.
};

/// Each has a value for each spatial axis.
struct Geometry {
  Shape stride;
  Shape padding;
  Shape dilation;
  std::int64_t groups;
};

struct Convolve : Product {
  Convolve(Direction wanted, Geometry how, Shape result_shape, bool is_last = false)
      : direction(wanted),
        geometry(std::move(how)),
        shape(std::move(result_shape)),
        has_channels_last(is_last) {}

  std::string_view name() const override {
    static constexpr std::string_view names[][3] = {
        {"conv1d", "conv2d", "conv3d"},
        {"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"},
        {"conv1d_weight", "conv2d_weight", "conv3d_weight"}};
    return names[static_cast<int>(direction)][geometry.stride.size() - 1];
  }

  bool is_3d() const { return geometry.stride.size() == 3; }
  Traits traits() const override { return is_3d() ? Traits{.pure = true} : Product::traits(); }

  OpParameters parameters() const override {
    OpParameters list = {{"stride", geometry.stride},
                         {"padding", geometry.padding},
                         {"dilation", geometry.dilation},
                         {"groups", Scalar(geometry.groups)}};
    if (has_channels_last) list.push_back({"channels_last", Scalar(true)});
    return list;
  }

  Specs outputs(const Specs& in) const override {
    return {image_spec(in[0].dtype, shape, has_channels_last)};
  }

  std::optional<InputAxes> independent_along(const Specs& /*in*/, int axis) const override {
    if (axis != 0 || direction == Direction::weight) return {};
    return InputAxes{0};
  }

  ChannelsLast channels_last(const Specs& in, Positions constant) const override {
    if (direction == Direction::weight || is_3d() || !constant.contains(1))
      return ChannelsLast::unsupported;
    const cpu::Convolution conv = describe(in[0].shape, in[1].shape);
    const bool gains = direction == Direction::output
                           ? can_convolve_channels_last(conv, in[0])
                           : can_convolve_transposed_channels_last(conv, in[0]);
    return gains ? ChannelsLast::faster : ChannelsLast::unsupported;
  }

  Tensor in_channels_last(const Tensors& in) const override {
    const cpu::Convolution conv = describe(in[0].shape(), in[1].shape());
    return direction == Direction::output
               ? convolve_channels_last(conv, in[0], in[1], in[2])
               : convolve_transposed_channels_last(conv, in[0], in[1], in[2]);
  }

  std::optional<KnownOp> known_as(const Specs& in) const override {
    if (direction != Direction::output || geometry.stride.size() != 2 || geometry.groups != 1 ||
        !describe(in[0].shape, in[1].shape).is_pointwise()) {
      return {};
    }
    return KnownOp{KnownOp::Kind::pointwise_convolution};
  }

  Tensors fold_padding(const Tensors& in, const Tensor& unpadded,
                       const Shape& before) const override {
    if (direction != Direction::output || is_3d() || unpadded.numel() == 0 ||
        unpadded.size(0) != in[0].size(0) || unpadded.size(1) != in[0].size(1)) {
      return {};
    }
    // The padding at the end follows from the result's shape.
    Convolve padded = *this;
    for (std::size_t i = 0; i < geometry.padding.size(); ++i)
      padded.geometry.padding[i] += before[i + 2];
    return apply(padded, {unpadded, in[1], in[2]});
  }

  Tensors fold_affine(const Tensors& in, Positions constant,
                      const ChannelAffine& affine) const override {
    const Tensor& weight = in[1];
    const Tensor& bias = in[2];
    // Scaled weights would lose too much in 16 bits.
    const bool is_wide = size_of(weight.dtype()) >= 4 && affine.scale.dtype() == weight.dtype();
    if (direction != Direction::output || !constant.contains(1) || !constant.contains(2) ||
        !is_wide) {
      return {};
    }
    Tensor per_filter = affine.scale;
    while (per_filter.dim() < weight.dim()) per_filter = per_filter.unsqueeze(-1);
    return {in[0], weight * per_filter,
            bias.defined() ? bias * affine.scale + affine.shift : affine.shift};
  }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    if (out.numel() == 0) return;
    if (in[0].numel() == 0 || in[1].numel() == 0) {
      // Every sum is empty, which leaves the bias.
      if (!in[2].defined()) out.zero_();
      if (in[2].defined()) out.movedim(1, -1).copy_(in[2]);
      return;
    }
    if (is_3d()) return multiply_volumes(in, out);
    const cpu::Convolution conv = describe(in[0].shape(), in[1].shape());
    if (has_channels_last && multiply_channels_last(conv, in, out)) return;
    run_on_floats(in, {out}, [&]<class T>(T, const WideOperands& operands) {
      const T* first = operands.in<T>(0);
      const T* second = operands.in<T>(1);
      if (direction == Direction::output) {
        // Narrow results are not final until they have been narrowed.
        cpu::convolve(conv, first, second, operands.in<T>(2), operands.out<T>(0),
                      out.dtype() == dtype_of<T> ? epilogue : nullptr);
      } else if (direction == Direction::input) {
        cpu::convolve_transposed(conv, first, second, operands.in<T>(2), operands.out<T>(0));
      } else {
        cpu::convolve_for_weight(conv, first, second, operands.out<T>(0));
      }
    });
  }

  /// Returns false, with nothing done, if there is no kernel for that layout.
  bool multiply_channels_last(const cpu::Convolution& conv, const Tensors& in,
                              const Tensor& out) const {
    if (direction == Direction::output && can_convolve_channels_last(conv, in[0].spec())) {
      convolve_channels_last(conv, in[0], in[1], in[2], out);
      return true;
    }
    if (direction != Direction::input || conv.y.stride != 1 || conv.x.stride != 1) return false;
    // Without a stride, the transposed convolution is an ordinary one with its taps reversed.
    const auto reversed = [](cpu::ConvAxis axis) {
      std::swap(axis.input, axis.output);
      axis.padding = (axis.kernel - 1) * axis.dilation - axis.padding;
      return axis;
    };
    const cpu::Convolution adjoint = {conv.batch,       conv.groups,      conv.out_channels,
                                      conv.in_channels, reversed(conv.y), reversed(conv.x)};
    if (std::min(adjoint.y.padding, adjoint.x.padding) < 0 ||
        !can_convolve_channels_last(adjoint, in[0].spec()))
      return false;
    convolve_channels_last(
        adjoint, in[0], flip(conv.groups == 1 ? in[1].transpose(0, 1) : in[1], {2, 3}), in[2], out);
    return true;
  }

  void multiply_portably(const Tensors& in, const Tensor& out,
                         portable::EpilogueCall& epilogue) const override {
    if (is_3d()) return multiply(in, out, nullptr);
    if (out.numel() == 0) return;
    const cpu::Convolution conv = describe(in[0].shape(), in[1].shape());
    if (direction == Direction::output) {
      portable::convolve(conv, in[0], in[1], in[2], out, epilogue);
    } else if (direction == Direction::input) {
      portable::convolve_transposed(conv, in[0], in[1], in[2], out);
    } else {
      portable::convolve_for_weight(conv, in[0], in[1], out);
    }
  }

  void multiply_volumes(const Tensors& in, const Tensor& out) const {
    if (!out.is_contiguous()) {
      out.copy_(apply(Convolve(direction, geometry, shape), in)[0]);
      return;
    }
    const auto in_plane = [](const Shape& each) { return Shape{each[1], each[2]}; };
    const Geometry flat = {in_plane(geometry.stride), in_plane(geometry.padding),
                           in_plane(geometry.dilation), geometry.groups};
    const auto planes = [&](const Tensors& operands, const Shape& result) {
      return apply(Convolve(direction, flat, result), operands)[0];
    };
    const cpu::ConvAxis depth = describe(in[0].shape(), in[1].shape()).y;
    if (direction == Direction::output) {
      convolve_volumes(depth, planes, in[0], in[1], in[2], out);
    } else if (direction == Direction::input) {
      convolve_volumes_transposed(depth, planes, in[0], in[1], in[2], out);
    } else {
      convolve_volumes_for_weight(depth, planes, in[0], in[1], out);
    }
  }

  Saved saved(Positions needs) const override {
    Saved kept;
    if (needs.contains(0)) kept.inputs.add(1);
    if (needs.contains(1)) kept.inputs.add(0);
    return kept;
  }

  Tensors backward(const Backward& context) const override {
    const Tensor& grad = context.grads[0];
    const Tensors& in = context.in;
    Tensors grads(3);
    const auto derive = [&](int position, Direction wanted, const Tensor& a, const Tensor& b) {
      if (!context.needs.contains(position)) return;
      const Spec& spec = context.specs[position];
      const Convolve op(wanted, geometry, spec.shape, is_channels_last(spec));
      grads[position] = apply(op, {a, b, Tensor()})[0];
    };
    if (direction == Direction::output) {
      derive(0, Direction::input, grad, in[1]);
      derive(1, Direction::weight, in[0], grad);
    } else if (direction == Direction::input) {
      derive(0, Direction::output, grad, in[1]);
      derive(1, Direction::weight, grad, in[0]);
    } else {
      derive(0, Direction::input, in[1], grad);
      derive(1, Direction::output, in[0], grad);
    }
    if (context.needs.contains(2))
      grads[2] = sum(grad, axis_list(axis_set({}, grad.dim()).reset(1)));
    return grads;
  }

  /// Of three spatial axes, `y` is the first.
  cpu::Convolution describe(const Shape& first, const Shape& second) const {
    const Shape& input = direction == Direction::input ? shape : first;
    const Shape& weight = direction == Direction::weight ? shape : second;
    const Shape& output = direction == Direction::output  ? shape
                          : direction == Direction::input ? first
                                                          : second;
    const auto axis = [&](std::size_t i) {
      return cpu::ConvAxis{input[i + 2],       output[i + 2],       weight[i + 2],
                           geometry.stride[i], geometry.padding[i], geometry.dilation[i]};
    };
    return {.batch = input[0],
            .groups = geometry.groups,
            .in_channels = weight[1],
            .out_channels = weight[0] / geometry.groups,
            .y = geometry.stride.size() > 1 ? axis(0) : cpu::ConvAxis{},
            .x = axis(geometry.stride.size() - 1)};
  }

  Direction direction;
  Geometry geometry;
  /// Of the result. With a stride, the other two tensors do not settle it.
  Shape shape;
  bool has_channels_last;  ///< The result's layout.
};

template <class Options>
Geometry checked_geometry(const Options& options, int axes) {
  if (options.groups < 1) {
    fail(ErrorKind::argument, "expected at least 1 group, got {}", options.groups);
  }
  return {per_axis(options.stride, axes, 1, "stride"),
          per_axis(options.padding, axes, 0, "padding"),
          per_axis(options.dilation, axes, 1, "dilation"), options.groups};
}

void check_operands(const Tensor& x, const Tensor& weight, int axes, std::int64_t groups) {
  require_defined(x.defined() ? x.spec() : Spec(), "the input");
  require_defined(weight.defined() ? weight.spec() : Spec(), "the weight");
  require_floating(x.spec());
  require_same_dtype(x.spec(), weight.spec());
  if (x.dim() != axes + 1 && x.dim() != axes + 2) {
    fail(ErrorKind::shape, "expected an input with {} axes, or {} without the batch, got {}",
         axes + 2, axes + 1, x.shape());
  }
  if (weight.dim() != axes + 2 || product(weight.shape(), 2, weight.dim()) == 0) {
    fail(ErrorKind::shape, "expected a weight with {} axes and a kernel that is not empty, got {}",
         axes + 2, weight.shape());
  }
  if (weight.size(0) % groups != 0) {
    fail(ErrorKind::shape, "the first size of the weight {} does not divide into {} groups",
         weight.shape(), groups);
  }
}

/// The inputs from a kernel's first tap to its last.
std::int64_t kernel_reach(const Tensor& weight, const Geometry& geometry, int axis) {
  return checked_add(checked_mul(weight.size(axis + 2) - 1, geometry.dilation[axis]), 1);
}

/// Checks the channels, and runs the op on a batch. `sizes` are the result's spatial sizes.
Tensor run(Direction direction, const Tensor& x, const Tensor& weight, const Tensor& bias,
           const Geometry& geometry, const Shape& sizes) {
  const bool batched = x.dim() == weight.dim();
  const std::int64_t grouped = checked_mul(weight.size(1), geometry.groups);
  const std::int64_t taken = direction == Direction::output ? grouped : weight.size(0);
  const std::int64_t given = direction == Direction::output ? weight.size(0) : grouped;
  if (x.size(batched ? 1 : 0) != taken) {
    fail(ErrorKind::shape, "the weight {} with groups = {} takes {} channels, but the input is {}",
         weight.shape(), geometry.groups, taken, x.shape());
  }
  if (bias.defined()) {
    require_same_dtype(x.spec(), bias.spec());
    if (bias.shape() != Shape{given}) {
      fail(ErrorKind::shape, "expected a bias [{}] for the weight {}, got {}", given,
           weight.shape(), bias.shape());
    }
  }
  Shape shape{batched ? x.size(0) : 1, given};
  shape.append(sizes);
  const Tensor batch = batched ? x : x.unsqueeze(0);
  const auto is_pointwise = [&](int axis) {
    return weight.size(axis + 2) == 1 && geometry.stride[axis] == 1 &&
           geometry.padding[axis] == 0 && sizes[axis] == batch.size(axis + 2);
  };
  Tensor result;
  if (sizes.size() == 3 && is_pointwise(1) && is_pointwise(2)) {
    // A kernel that reaches only along the depth sees each plane as one row of an image.
    const Geometry rows = {{geometry.stride[0], 1},
                           {geometry.padding[0], 0},
                           {geometry.dilation[0], 1},
                           geometry.groups};
    result = run(direction, batch.flatten(3), weight.flatten(3), bias, rows,
                 {sizes[0], checked_mul(sizes[1], sizes[2])})
                 .view(shape);
  } else {
    result = apply(Convolve(direction, geometry, shape, is_channels_last(batch.spec())),
                   {batch, weight, bias})[0];
  }
  return batched ? result : result.squeeze(0);
}

/// Kernels add a few positions along an axis together, so those must stay well inside 64 bits.
void require_addressable(std::int64_t padded_size, std::int64_t stride, std::int64_t dilation) {
  constexpr std::int64_t limit = std::int64_t{1} << 60;
  if (std::max({padded_size, stride, dilation}) > limit) {
    fail(ErrorKind::argument, "a padded size of {} with stride {} and dilation {} is too large",
         padded_size, stride, dilation);
  }
}

Tensor convolve(int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvOptions& options) {
  if (std::ranges::count(options.padding, same_padding) > 0) {
    check_operands(x, weight, axes, 1);
    // The kernels pad both sides alike, so only an odd element is added ahead.
    Ints pads = convolution_pads(weight.shape(), options);
    ConvOptions even = options;
    even.padding.clear();
    for (int i = 2 * axes - 2; i >= 0; i -= 2) {
      even.padding.push_back(pads[i]);
      pads[i + 1] -= std::exchange(pads[i], 0);
    }
    const bool is_even = std::ranges::count(pads, 1) == 0;
    return convolve(axes, is_even ? x : pad(x, pads), weight, bias, even);
  }
  const Geometry geometry = checked_geometry(options, axes);
  check_operands(x, weight, axes, geometry.groups);
  Shape sizes;
  for (int i = 0; i < axes; ++i) {
    const std::int64_t padded = checked_add(x.size(i - axes), checked_mul(geometry.padding[i], 2));
    const std::int64_t reach = kernel_reach(weight, geometry, i);
    require_addressable(padded, geometry.stride[i], geometry.dilation[i]);
    if (reach > padded) {
      fail(ErrorKind::shape,
           "the kernel of the weight {} with dilation {} is larger than the input {} with padding "
           "{}",
           weight.shape(), geometry.dilation, x.shape(), geometry.padding);
    }
    sizes.push_back((padded - reach) / geometry.stride[i] + 1);
  }
  return run(Direction::output, x, weight, bias, geometry, sizes);
}

Tensor convolve_transposed(int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const ConvTransposeOptions& options) {
  const Geometry geometry = checked_geometry(options, axes);
  const Shape extra = per_axis(options.output_padding, axes, 0, "output_padding");
  check_operands(x, weight, axes, geometry.groups);
  Shape sizes;
  for (int i = 0; i < axes; ++i) {
    if (extra[i] >= std::max(geometry.stride[i], geometry.dilation[i])) {
      fail(ErrorKind::argument, "output_padding {} must be less than stride {} or dilation {}",
           extra, geometry.stride, geometry.dilation);
    }
    const std::int64_t last_start = checked_mul(x.size(i - axes) - 1, geometry.stride[i]);
    const std::int64_t padded =
        checked_add(checked_add(last_start, kernel_reach(weight, geometry, i)), extra[i]);
    require_addressable(padded, geometry.stride[i], geometry.dilation[i]);
    const std::int64_t cropped = checked_mul(geometry.padding[i], 2);
    if (padded <= cropped) {
      fail(ErrorKind::shape, "padding {} leaves no output for the input {} and the weight {}",
           geometry.padding, x.shape(), weight.shape());
    }
    sizes.push_back(padded - cropped);
  }
  return run(Direction::input, x, weight, bias, geometry, sizes);
}

}  // namespace

Ints convolution_pads(const Shape& weight, const ConvOptions& options) {
  const int axes = static_cast<int>(weight.size()) - 2;
  const Shape stride = per_axis(options.stride, axes, 1, "stride");
  const Shape dilation = per_axis(options.dilation, axes, 1, "dilation");
  const Shape padding = per_axis(options.padding, axes, same_padding, "padding");
  Ints pads;
  for (int i = axes - 1; i >= 0; --i) {
    if (padding[i] != same_padding) {
      pads.append(per_axis({padding[i]}, 2, 0, "padding"));
    } else if (stride[i] == 1) {
      const std::int64_t total = checked_mul(weight[i + 2] - 1, dilation[i]);
      pads.append(Shape{total / 2, total - total / 2});
    } else {
      fail(ErrorKind::argument, "'same' padding needs a stride of 1, got {}", stride);
    }
  }
  return pads;
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv1d(x, weight, Tensor(), options);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  const OpScope scope("conv1d");
  return with_autocast({x, weight, bias}, [&](const Tensors& in) {
    return convolve(1, in[0], in[1], in[2], options);
  });
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv2d(x, weight, Tensor(), options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  const OpScope scope("conv2d");
  return with_autocast({x, weight, bias}, [&](const Tensors& in) {
    return convolve(2, in[0], in[1], in[2], options);
  });
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv3d(x, weight, Tensor(), options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  const OpScope scope("conv3d");
  return with_autocast({x, weight, bias}, [&](const Tensors& in) {
    return convolve(3, in[0], in[1], in[2], options);
  });
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose1d(x, weight, Tensor(), options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  const OpScope scope("conv_transpose1d");
  return with_autocast({x, weight, bias}, [&](const Tensors& in) {
    return convolve_transposed(1, in[0], in[1], in[2], options);
  });
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose2d(x, weight, Tensor(), options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  const OpScope scope("conv_transpose2d");
  return with_autocast({x, weight, bias}, [&](const Tensors& in) {
    return convolve_transposed(2, in[0], in[1], in[2], options);
  });
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose3d(x, weight, Tensor(), options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  const OpScope scope("conv_transpose3d");
  return with_autocast({x, weight, bias}, [&](const Tensors& in) {
    return convolve_transposed(3, in[0], in[1], in[2], options);
  });
}

}  // namespace weft
