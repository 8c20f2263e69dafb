#include "plan/passes/channels_last_ops.h"

#include <algorithm>

#include "core/axes.h"
#include "cpu/convolution/channels_last.h"
#include "cpu/convolution/winograd.h"
#include "cpu/copy/copy.h"
#include "cpu/matmul/gemm_packed.h"
#include "cpu/matmul/micro_kernel.h"
#include "ops/product.h"

namespace weft::plan {
namespace {

/// How a convolution is computed, and so how its weight is packed.
enum class Method : std::uint8_t { product, product_from_channels_first, depthwise, winograd };

/// The geometry of a traced convolution or pooling. Each channel is a group of the latter.
cpu::Convolution describe(const Step& step) {
  const bool pools = step.in.size() == 1;
  const Shape& input = step.in[0].shape();
  const Shape& output = step.out[0].shape();
  const Shape kernel = pools ? step.parameter<Shape>("kernel_size") : step.in[1].shape();
  const auto axis = [&](std::size_t from_end) {
    const auto of = [&](const Shape& sizes) { return sizes[sizes.size() - from_end]; };
    return cpu::ConvAxis{of(input),
                         of(output),
                         of(kernel),
                         of(step.parameter<Shape>("stride")),
                         of(step.parameter<Shape>("padding")),
                         of(step.parameter<Shape>("dilation"))};
  };
  const std::int64_t groups = pools ? input[1] : input[1] / kernel[1];
  return {.batch = input[0],
          .groups = groups,
          .in_channels = input[1] / groups,
          .out_channels = output[1] / groups,
          .y = input.size() == 4 ? axis(2) : cpu::ConvAxis{},
          .x = axis(1)};
}

bool is_f32_work_on_cpu(const Step& step) {
  const Tensor& x = step.in[0];
  return x.device().is_cpu() && x.dtype() == DType::f32 && x.numel() > 0 && step.out[0].numel() > 0;
}

class PackFilters final : public BuiltIn {
 public:
  explicit PackFilters(Method method) : method_(method) {}

  std::string_view name() const override { return "pack_filters"; }
  OpParameters parameters() const override {
    return {{"method", Scalar(static_cast<int>(method_))}};
  }
  Traits traits() const override { return {.contiguous = {0}}; }

  Specs outputs(const Specs& in) const override {
    const Spec& weight = in[0];
    std::int64_t size = weight.numel();
    if (method_ == Method::winograd) {
      size = cpu::packed_filters_size(weight.size(1), weight.size(0));
    } else if (method_ != Method::depthwise) {
      size = size / weight.size(0) * round_up(weight.size(0), cpu::panel_width<float>());
    }
    return {Spec(DType::f32, {size})};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Tensor& weight = in[0];
    const std::int64_t filters = weight.size(0);
    const std::int64_t depth = weight.numel() / filters;
    auto* packed = static_cast<float*>(out[0].data_ptr());
    if (method_ == Method::winograd) {
      cpu::pack_filters(weight.size(1), filters, weight.data<const float>(), packed);
    } else if (method_ == Method::depthwise) {
      cpu::copy(out[0].view({depth, filters}), weight.view({filters, depth}).transpose(0, 1));
    } else {
      const Tensor rows = method_ == Method::product ? weight.movedim(1, -1).contiguous() : weight;
      cpu::pack_all_panels(cpu::any_matrix(rows.data<const float>(), 1, depth), depth, filters,
                           packed);
    }
    return true;
  }

 private:
  Method method_;
};

/// What the two ops below share. They stand for a traced op, whose parameters are theirs.
template <class Base>
class InPlaceOf : public Base {
 public:
  explicit InPlaceOf(const Step& traced)
      : geometry_(describe(traced)), parameters_(traced.op->parameters()) {
    Shape shape = traced.out[0].shape();
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    result_ = Spec(DType::f32, shape);
  }

  Specs outputs(const Specs& /*in*/) const override { return {result_}; }
  OpParameters parameters() const override { return parameters_; }

 protected:
  const cpu::Convolution& geometry() const { return geometry_; }

 private:
  cpu::Convolution geometry_;
  OpParameters parameters_;
  Spec result_;
};

/// Takes the image, the packed weight, a bias that may be absent, and for Winograd's method the
/// weight as it was.
class PackedConvolution final : public InPlaceOf<Product> {
 public:
  PackedConvolution(const Step& traced, Method method) : InPlaceOf(traced), method_(method) {}

  std::string_view name() const override { return "conv_channels_last"; }
  Traits traits() const override { return {.contiguous = {2}}; }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    cpu::PackedOperands operands{.input = in[0].data<const float>(),
                                 .weight = in[1].data<const float>(),
                                 .bias = in[2].defined() ? in[2].data<const float>() : nullptr,
                                 .output = static_cast<float*>(out.data_ptr()),
                                 .epilogue = epilogue};
    if (method_ == Method::depthwise) {
      return cpu::convolve_depthwise_channels_last(geometry(), operands);
    }
    Tensor panels;
    if (method_ == Method::winograd) {
      if (cpu::winograd_convolve_channels_last(geometry(), operands)) return;
      panels = apply(PackFilters(Method::product), {in[3]})[0];
      operands.weight = panels.data<const float>();
    }
    cpu::convolve_into_channels_last(geometry(), method_ != Method::product_from_channels_first,
                                     operands);
  }

 private:
  Method method_;
};

class ChannelsLastMaxPool final : public InPlaceOf<BuiltIn> {
 public:
  using InPlaceOf::InPlaceOf;

  std::string_view name() const override { return "max_pool_channels_last"; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    cpu::max_pool_channels_last(geometry(), in[0].data<const float>(),
                                static_cast<float*>(out[0].data_ptr()));
    return true;
  }
};

}  // namespace

bool can_convolve_channels_last(const Step& step) {
  if (!step.is_built_in("conv1d") && !step.is_built_in("conv2d")) return false;
  if (!is_f32_work_on_cpu(step)) return false;
  const cpu::Convolution conv = describe(step);
  if (conv.groups == 1) return conv.out_channels >= cpu::least_window_channels;
  return conv.in_channels == 1 && conv.out_channels == 1 &&
         conv.groups >= cpu::least_window_channels;
}

bool can_read_channels_first(const Step& convolution) {
  const Tensor& x = convolution.in[0];
  return x.is_contiguous() && x.size(1) < cpu::least_window_channels;
}

std::vector<Step> convolved_channels_last(const Step& convolution, const Tensor& image,
                                          bool image_is_channels_last) {
  const cpu::Convolution conv = describe(convolution);
  Method method = cpu::winograd_pays_when_packed(conv) ? Method::winograd : Method::product;
  if (conv.groups > 1) method = Method::depthwise;
  if (!image_is_channels_last) method = Method::product_from_channels_first;

  const Tensor& weight = convolution.in[1];
  const auto pack = std::make_shared<PackFilters>(method);
  const Tensor packed = placeholder(pack->outputs({weight.spec()})[0]);
  Step step = convolution;
  step.op = std::make_shared<PackedConvolution>(convolution, method);
  step.in = {image, packed, convolution.in[2]};
  if (method == Method::winograd) step.in.push_back(weight);
  return {{pack, {weight}, {packed}, step.caller, {"pack"}}, step};
}

bool can_pool_channels_last(const Step& step) {
  return step.is_built_in("max_pool") && is_f32_work_on_cpu(step) && step.in[0].dim() == 4 &&
         step.in[0].size(1) >= cpu::least_window_channels;
}

Step pooled_channels_last(const Step& pooling, const Tensor& image) {
  Step step = pooling;
  step.op = std::make_shared<ChannelsLastMaxPool>(pooling);
  step.in = {image};
  return step;
}

}  // namespace weft::plan
