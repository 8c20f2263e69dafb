// Variances take two passes, the second around the mean. E[x^2] - E[x]^2 would lose its digits to
// cancellation wherever the mean is large.

#include "ops/portable/normalization.h"

#include <weft/ops/elementwise.h>

#include "core/dtypes.h"
#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/normalization/standardize.h"
#include "ops/portable/copy.h"
#include "ops/portable/parts/elementwise_launch.h"
#include "ops/portable/parts/rows.h"
#include "ops/portable/reduction.h"

namespace weft::portable {
namespace {

using tile::Constant;
using tile::In;
using tile::Number;
using tile::Out;
using tile::Value;
using tile::Values;

/// A block's rows of `x`, brought to unit variance.
struct StandardRows {
  StandardRows(const RowBlock& block, const In& input, bool centered, const Value& eps)
      : rows(block), x(input), mean(tile::zeros({block.height(), 1}, x.tile_dtype())) {
    if (centered) mean = rows.mean([&](const Value& at) { return rows.read(x, at); });
    scale =
        rsqrt(rows.mean([&](const Value& at) { return square(rows.read(x, at) - mean); }) + eps);
  }

  Value read(const Value& column) const { return (rows.read(x, column) - mean) * scale; }

  RowBlock rows;
  In x;
  Value mean;
  Value scale = 1;
};

const tile::Kernel& row_forward_kernel() {
  static const Immortal<tile::Kernel> kernel(
      "row_norm",
      [](Out y, In x, In weight, In bias, Constant width, Constant centered, Number eps) {
        const RowBlock rows(x, width);
        const StandardRows standard(rows, x, centered != 0, eps);
        rows.write(y, [&](const Value& at) {
          Value result = standard.read(at);
          if (weight.defined()) result *= rows.read(weight, at);
          if (bias.defined()) result += rows.read(bias, at);
          return result;
        });
      });
  return *kernel;
}

/// It also keeps each row's mean and scale, for the gradient of the weight.
const tile::Kernel& row_backward_kernel() {
  static const Immortal<tile::Kernel> kernel(
      "row_norm_backward", [](Out grad_x, Out means, Out scales, In x, In weight, In grad,
                              Constant width, Constant centered, Number eps) {
        const RowBlock rows(x, width);
        const StandardRows standard(rows, x, centered != 0, eps);
        const auto incoming = [&](const Value& at) {
          return weight.defined() ? rows.read(grad, at) * rows.read(weight, at)
                                  : rows.read(grad, at);
        };
        const Value along =
            rows.mean([&](const Value& at) { return incoming(at) * standard.read(at); });
        const Value shift = centered != 0 ? rows.mean(incoming) : Value(0);
        rows.write(grad_x, [&](const Value& at) {
          return (incoming(at) - standard.read(at) * along - shift) * standard.scale;
        });
        rows.write_column(means, standard.mean);
        rows.write_column(scales, standard.scale);
      });
  return *kernel;
}

const tile::Kernel& channel_forward_kernel() {
  static const Immortal<tile::Kernel> kernel(
      "channel_norm", [](Out y, In x, In mean, In variance, In weight, In bias, Number eps) {
        const ElementBlock block(y);
        Value result = (block.read(x) - block.read(mean)) * rsqrt(block.read(variance) + eps);
        if (weight.defined()) result *= block.read(weight);
        if (bias.defined()) result += block.read(bias);
        block.write(y, result);
      });
  return *kernel;
}

/// `along` and `total` are the gradients of the weight and the bias, sums of `count` terms.
const tile::Kernel& channel_backward_kernel() {
  static const Immortal<tile::Kernel> kernel(
      "channel_norm_backward", [](Out grad_x, In x, In grad, In mean, In scale, In weight, In along,
                                  In total, Number count) {
        const ElementBlock block(grad_x);
        Value factor = block.read(scale);
        const Value standard = (block.read(x) - block.read(mean)) * factor;
        const Value bound_part = (standard * block.read(along) + block.read(total)) / count;
        if (weight.defined()) factor *= block.read(weight);
        block.write(grad_x, (block.read(grad) - bound_part) * factor);
      });
  return *kernel;
}

void launch_on_elements(const tile::Kernel& kernel, const Tensors& tensors, double number) {
  const ElementwiseLaunch operands(tensors);
  tile::Arguments arguments(operands.views.begin(), operands.views.end());
  arguments.emplace_back(number);
  kernel.launch(operands.grid, arguments);
}

/// Sums over the axes along which the two results are broadcast against `x`.
void sum_parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& x,
                             const Tensor& mean, const Tensor& scale, const Tensor& grad) {
  static const Immortal<Reduction> weighted(
      "norm_weight_gradient", 4, [](const Values& in) { return (in[0] - in[1]) * in[2] * in[3]; });
  weighted->run(Fold::sum, grad_weight, {x, mean, scale, grad});
  reduce(Fold::sum, grad_bias, grad);
}

Tensor wide_scratch(const Tensor& x, const Shape& shape) {
  return allocate_tensor({compute_dtype(x.dtype()), shape, x.device()});
}

Tensor flattened(const Tensor& parameter) {
  return parameter.defined() ? parameter.flatten() : parameter;
}

double values_per_channel(const Tensor& x) {
  const std::int64_t count = x.numel() / x.size(1);
  return static_cast<double>(count);
}

}  // namespace

bool RowNorm::forward(const Tensor& y, const Tensor& bias) const {
  const RowLaunch rows(x, first_axis);
  if (!rows.fits()) return false;
  row_forward_kernel().launch(rows.grid, y.view(rows.matrix), x.reshape(rows.matrix),
                              flattened(weight), flattened(bias), rows.tile_width,
                              Constant{centered}, eps);
  return true;
}

bool RowNorm::backward(const NormGradients& gradients, const Tensor& grad) const {
  const RowLaunch rows(x, first_axis);
  if (!rows.fits()) return false;
  const Tensor x_rows = x.reshape(rows.matrix);
  const Tensor grad_rows = grad.reshape(rows.matrix);
  const Tensor means = wide_scratch(x, {rows.matrix[0], 1});
  const Tensor scales = wide_scratch(x, means.shape());
  row_backward_kernel().launch(rows.grid, gradients.x.view(rows.matrix), means, scales, x_rows,
                               flattened(weight), grad_rows, rows.tile_width, Constant{centered},
                               eps);
  sum_parameter_gradients(gradients.weight.flatten(), gradients.bias.flatten(), x_rows, means,
                          scales, grad_rows);
  return true;
}

void ChannelNorm::measure() const {
  static const Immortal<Reduction> deviations(
      "variance", 2, [](const Values& in) { return square(in[0] - in[1]); });
  const Tensor center = along_channels(mean, x);
  reduce(Fold::sum, center, x, values_per_channel(x));
  deviations->run(Fold::sum, along_channels(variance, x), {x, center}, values_per_channel(x));
}

void ChannelNorm::forward(const Tensor& y, const Tensor& bias) const {
  Tensors tensors = {y, x};
  for (const Tensor& each : {mean, variance, weight, bias}) {
    tensors.push_back(along_channels(each, x));
  }
  launch_on_elements(channel_forward_kernel(), tensors, eps);
}

void ChannelNorm::backward(const NormGradients& gradients, const Tensor& grad) const {
  const Tensor center = along_channels(mean, x);
  const Tensor scale = along_channels(rsqrt(variance + eps), x);
  // The gradient of x needs these sums before they are rounded to a narrow dtype.
  const Tensor along = wide_scratch(x, center.shape());
  const Tensor total = wide_scratch(x, center.shape());
  sum_parameter_gradients(along, total, x, center, scale, grad);
  launch_on_elements(channel_backward_kernel(),
                     {gradients.x, x, grad, center, scale, along_channels(weight, x), along, total},
                     values_per_channel(x));
  copy(gradients.weight, along.flatten());
  copy(gradients.bias, total.flatten());
}

}  // namespace weft::portable
