#include "ops/spatial/channels_last.h"

#include <weft/ops/rearrange.h>

#include "core/axes.h"
#include "core/tensor_impl.h"
#include "cpu/convolution/channels_last.h"
#include "cpu/convolution/winograd.h"
#include "cpu/convolution/winograd_1d.h"
#include "cpu/copy/copy.h"
#include "cpu/matmul/gemm_packed.h"
#include "cpu/matmul/micro_kernel.h"
#include "dispatch/execute.h"
#include "ops/producer.h"

namespace weft {
namespace {

/// How a convolution is computed, and so how its weight is packed.
enum class ConvMethod : std::uint8_t {
  product,
  product_from_channels_first,
  depthwise,
  winograd,
  winograd_1d
};

bool is_f32_on_cpu(const Spec& x) {
  return x.device.is_cpu() && x.dtype == DType::f32 && x.numel() > 0;
}

/// [batch, y, x, channels], without y for a rank of 3.
Spec channels_last_result(const cpu::Convolution& conv, int rank) {
  const std::int64_t channels = conv.groups * conv.out_channels;
  return {DType::f32, rank == 4 ? Shape{conv.batch, conv.y.output, conv.x.output, channels}
                                : Shape{conv.batch, conv.x.output, channels}};
}

OpParameters window_parameters(const cpu::Convolution& conv) {
  const auto of = [](const cpu::ConvAxis& axis) {
    return Shape{axis.kernel, axis.stride, axis.padding, axis.dilation};
  };
  return {{"y", of(conv.y)}, {"x", of(conv.x)}, {"groups", conv.groups}};
}

class PackFilters final : public PureOp {
 public:
  explicit PackFilters(ConvMethod method) : method_(method) {}

  std::string_view name() const override { return "pack_filters"; }
  OpParameters parameters() const override {
    return {{"method", Scalar(static_cast<int>(method_))}};
  }
  Traits traits() const override {
    return {.contiguous = {0}, .pure = true, .lossless = is_in_panels()};
  }

  Tensor unpacked(const Tensor& packed, const Spec& weight) const override {
    const std::int64_t filters = weight.size(0);
    const Tensor rows = packed.narrow(0, 0, panels_size(weight))
                            .view({-1, weight.numel() / filters, cpu::panel_width<float>()})
                            .transpose(1, 2)
                            .flatten(0, 1)
                            .narrow(0, 0, filters);
    if (method_ == ConvMethod::product_from_channels_first) return rows.reshape(weight.shape);
    Shape shape = weight.shape;
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return rows.reshape(shape).movedim(-1, 1);
  }

  Specs outputs(const Specs& in) const override {
    const Spec& weight = in[0];
    std::int64_t size = weight.numel();
    if (method_ == ConvMethod::winograd) {
      size = cpu::packed_filters_size(weight.size(1), weight.size(0));
    } else if (method_ != ConvMethod::depthwise) {
      size = panels_size(weight);
    }
    if (method_ == ConvMethod::winograd_1d)
      size += cpu::filters_1d_size(weight.size(1), weight.size(0), weight.size(-1));
    return {Spec(DType::f32, {size})};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Tensor& weight = in[0];
    const std::int64_t filters = weight.size(0);
    const std::int64_t depth = weight.numel() / filters;
    auto* packed = elements_of<float>(out[0]);
    if (method_ == ConvMethod::winograd) {
      cpu::pack_filters(weight.size(1), filters, weight.data<const float>(), packed);
    } else if (method_ == ConvMethod::depthwise) {
      cpu::copy(out[0].view({depth, filters}), weight.view({filters, depth}).transpose(0, 1));
    } else {
      const Tensor rows = method_ == ConvMethod::product_from_channels_first
                              ? weight
                              : weight.movedim(1, -1).contiguous();
      cpu::pack_all_panels(cpu::any_matrix(rows.data<const float>(), 1, depth), depth, filters,
                           packed);
    }
    if (method_ == ConvMethod::winograd_1d)
      cpu::append_filters_1d(weight.size(1), filters, weight.size(-1), packed);
    return true;
  }

 private:
  bool is_in_panels() const {
    return method_ != ConvMethod::depthwise && method_ != ConvMethod::winograd;
  }
  static std::int64_t panels_size(const Spec& weight) {
    return weight.numel() / weight.size(0) * round_up(weight.size(0), cpu::panel_width<float>());
  }

  ConvMethod method_;
};

/// Packs a transposed convolution's weight, [in, out, ...], as the filters of its phases. Each
/// phase takes every so many taps, in reverse.
class PackPhases final : public PureOp {
 public:
  explicit PackPhases(const cpu::Convolution& conv) : y_(conv.y), x_(conv.x) {}

  std::string_view name() const override { return "pack_phases"; }
  OpParameters parameters() const override { return {{"stride", Shape{y_.stride, x_.stride}}}; }
  Traits traits() const override { return {.pure = true, .lossless = true}; }
  Specs outputs(const Specs& in) const override { return packing_.outputs({filters_of(in[0])}); }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Spec filters = filters_of(in[0].spec());
    const std::int64_t down = filters.size(2);
    const std::int64_t across = filters.size(3);
    const Tensor taps =
        pad(in[0].dim() == 3 ? in[0].unsqueeze(2) : in[0],
            {0, across * x_.stride - x_.kernel, 0, down * y_.stride - y_.kernel})
            .reshape({in[0].size(0), in[0].size(1), down, y_.stride, across, x_.stride});
    const Tensor rows = flip(taps, {2, 4}).permute({3, 5, 1, 2, 4, 0}).contiguous();
    return packing_.cpu({rows.flatten(0, 2).movedim(-1, 1)}, out);
  }

  Tensor unpacked(const Tensor& packed, const Spec& weight) const override {
    const Tensor filters = packing_.unpacked(packed, filters_of(weight));
    const Tensor taps = flip(filters, {2, 3}).unflatten(0, {y_.stride, x_.stride, weight.size(1)});
    return taps.permute({3, 2, 4, 0, 5, 1})
        .flatten(4, 5)
        .flatten(2, 3)
        .narrow(2, 0, y_.kernel)
        .narrow(3, 0, x_.kernel)
        .reshape(weight.shape);
  }

 private:
  Spec filters_of(const Spec& weight) const {
    return {DType::f32,
            {y_.stride * x_.stride * weight.size(1), weight.size(0), ceil_div(y_.kernel, y_.stride),
             ceil_div(x_.kernel, x_.stride)}};
  }

  cpu::ConvAxis y_;
  cpu::ConvAxis x_;
  PackFilters packing_{ConvMethod::product};
};

/// Takes the image, the packed weight, a bias that may be absent, and for Winograd's method the
/// unpacked weight too, with which that method computes outliers directly.
class PackedConvolution final : public Producer {
 public:
  PackedConvolution(const cpu::Convolution& conv, ConvMethod method)
      : conv_(conv), method_(method) {}

  std::string_view name() const override { return "conv_channels_last"; }
  OpParameters parameters() const override {
    OpParameters list = window_parameters(conv_);
    list.push_back({"method", Scalar(static_cast<int>(method_))});
    return list;
  }
  Traits traits() const override {
    return {.contiguous = {0, 2, 3},
            .pure = true,
            .cpu_epilogue = true,
            .sliced_output = method_ == ConvMethod::product};
  }
  Specs outputs(const Specs& in) const override {
    return {channels_last_result(conv_, in[0].dim())};
  }

  bool produce(const Tensors& in, const Tensors& out,
               const cpu::Epilogue* epilogue) const override {
    cpu::PackedOperands operands{.input = in[0].data<const float>(),
                                 .weight = in[1].data<const float>(),
                                 .bias = in[2].defined() ? in[2].data<const float>() : nullptr,
                                 .output = elements_of<float>(out[0]),
                                 .epilogue = epilogue};
    if (!out[0].is_contiguous()) operands.pixel_stride = out[0].flatten(0, -2).stride(0);
    if (method_ == ConvMethod::depthwise) {
      cpu::convolve_depthwise_channels_last(conv_, operands);
      return true;
    }
    if (method_ == ConvMethod::winograd_1d) {
      cpu::winograd_convolve_1d(conv_, operands);
      return true;
    }
    Tensor panels;
    if (method_ == ConvMethod::winograd) {
      if (cpu::winograd_convolve_channels_last(conv_, operands, in[3].data<const float>()))
        return true;
      panels = apply(PackFilters(ConvMethod::product), {in[3]})[0];
      operands.weight = panels.data<const float>();
    }
    cpu::convolve_into_channels_last(conv_, method_ != ConvMethod::product_from_channels_first,
                                     operands);
    return true;
  }

 private:
  cpu::Convolution conv_;
  ConvMethod method_;
};

class ChannelsLastMaxPool final : public PureOp {
 public:
  explicit ChannelsLastMaxPool(const cpu::Convolution& windows) : windows_(windows) {}

  std::string_view name() const override { return "max_pool_channels_last"; }
  OpParameters parameters() const override { return window_parameters(windows_); }
  Specs outputs(const Specs& /*in*/) const override { return {channels_last_result(windows_, 4)}; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    cpu::max_pool_channels_last(windows_, in[0].data<const float>(), elements_of<float>(out[0]));
    return true;
  }

 private:
  cpu::Convolution windows_;
};

/// Runs an op that gives [batch, ..., channels], into `out` if that is given.
template <class ImageOp>
Tensor image_from(const ImageOp& op, const Tensors& in, const Tensor& out) {
  if (!out.defined()) return apply(op, in)[0].movedim(-1, 1);
  execute(op, in, {out.movedim(1, -1)});
  return out;
}

}  // namespace

bool can_convolve_channels_last(const cpu::Convolution& conv, const Spec& x) {
  if (!is_f32_on_cpu(x)) return false;
  if (conv.groups == 1) return conv.out_channels >= cpu::least_window_channels;
  return conv.in_channels == 1 && conv.out_channels == 1 &&
         conv.groups >= cpu::least_window_channels;
}

Tensor convolve_channels_last(const cpu::Convolution& conv, const Tensor& x, const Tensor& weight,
                              const Tensor& bias, const Tensor& out) {
  const Tensor image = x.movedim(1, -1);
  // An input with few channels, such as a network's first, is faster to read than to transpose.
  const bool stays_first =
      !image.is_contiguous() && x.is_contiguous() && x.size(1) < cpu::least_window_channels;
  ConvMethod method =
      cpu::winograd_pays_when_packed(conv) ? ConvMethod::winograd : ConvMethod::product;
  if (cpu::winograd_1d_pays(conv)) method = ConvMethod::winograd_1d;
  if (conv.groups > 1) method = ConvMethod::depthwise;
  if (stays_first) method = ConvMethod::product_from_channels_first;

  Tensors in = {stays_first ? x : image.contiguous(), apply(PackFilters(method), {weight})[0],
                bias};
  if (method == ConvMethod::winograd) in.push_back(weight.contiguous());
  return image_from(PackedConvolution(conv, method), in, out);
}

bool can_convolve_transposed_channels_last(const cpu::Convolution& conv, const Spec& x) {
  const auto fits = [](const cpu::ConvAxis& axis) {
    // The kernel is padded to a multiple of the stride, and those taps are wasted work.
    return axis.dilation == 1 && 4 * round_up(axis.kernel, axis.stride) <= 5 * axis.kernel &&
           axis.padding + axis.input <= (axis.output - 1) * axis.stride + axis.kernel;
  };
  return is_f32_on_cpu(x) && conv.groups == 1 && fits(conv.y) && fits(conv.x) &&
         conv.in_channels * conv.y.stride * conv.x.stride >= cpu::least_window_channels;
}

// Each position modulo the stride, a phase, is an ordinary convolution. All phases
// are computed as the channels of one convolution, and are then interleaved.
Tensor convolve_transposed_channels_last(const cpu::Convolution& conv, const Tensor& x,
                                         const Tensor& weight, const Tensor& bias) {
  const auto of_phases = [](const cpu::ConvAxis& axis) {
    const std::int64_t taps = ceil_div(axis.kernel, axis.stride);
    return cpu::ConvAxis{axis.output, axis.output + taps - 1, taps, 1, taps - 1};
  };
  const std::int64_t channels = conv.in_channels;
  const std::int64_t down = conv.y.stride;
  const std::int64_t across = conv.x.stride;
  const cpu::Convolution phases = {conv.batch,        1,
                                   conv.out_channels, down * across * channels,
                                   of_phases(conv.y), of_phases(conv.x)};
  const Tensor result = apply(PackedConvolution(phases, ConvMethod::product),
                              {(x.dim() == 3 ? x.unsqueeze(2) : x).movedim(1, -1).contiguous(),
                               apply(PackPhases(conv), {weight})[0],
                               bias.defined() ? repeat(bias, down * across) : Tensor()})[0];
  const Tensor image =
      result.unflatten(-1, {down, across, channels})
          .transpose(2, 3)
          .reshape({conv.batch, phases.y.output * down, phases.x.output * across, channels})
          .narrow(1, conv.y.padding, conv.y.input)
          .narrow(2, conv.x.padding, conv.x.input)
          .movedim(-1, 1);
  return x.dim() == 3 ? image.squeeze(2) : image;
}

bool can_pool_channels_last(const Spec& x) {
  return is_f32_on_cpu(x) && x.dim() == 4 && x.size(1) >= cpu::least_window_channels;
}

Tensor pool_channels_last(const cpu::Convolution& windows, const Tensor& x, const Tensor& out) {
  return image_from(ChannelsLastMaxPool(windows), {x.movedim(1, -1).contiguous()}, out);
}

Tensor laid_out(const Tensor& image, bool wanted) {
  return wanted ? image.movedim(1, -1).contiguous().movedim(-1, 1) : image;
}

}  // namespace weft
