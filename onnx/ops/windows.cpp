#include "ops/windows.h"

#include "ops/shapes.h"

namespace weft::onnx {

Shape spatial_sizes(const Tensor& x) {
  require_rank(x, 3, max_rank, "an image or a weight");
  return std::span(x.shape()).subspan(2);
}

Shape Windows::overhang() const {
  Shape amounts;
  for (int i = 0; i < axes(); ++i)
    amounts.push_back((outputs[i] - 1) * strides[i] + reach(i) - before[i] - inputs[i]);
  return amounts;
}

Tensor Windows::unfold(const Tensor& x, const Operand& fill) const {
  Tensor windows = padded(x, before, overhang(), fill);
  for (int i = 0; i < axes(); ++i)
    windows =
        windows.unfold(x.dim() - axes() + i, reach(i), strides[i]).slice(-1, {}, {}, dilations[i]);
  return windows;
}

Tensor Windows::positions(Device device) const {
  return unfold(arange(count_between(inputs, 0, inputs.size()), {.device = device}).view(inputs),
                -1);
}

WindowAttributes::WindowAttributes(NodeReader& node)
    : kernel_(node.counts("kernel_shape", 1)),
      strides_(node.counts("strides", 1)),
      dilations_(node.counts("dilations", 1)),
      pads_(node.counts("pads", 0)),
      auto_pad_(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""})) {}

Windows WindowAttributes::as_stated(const Shape& inputs, const Shape& kernel) const {
  const std::size_t axes = inputs.size();
  const auto filled = [&](const Shape& list, std::size_t size, int otherwise,
                          std::string_view name) {
    if (!list.empty() && list.size() != size)
      fail(ErrorKind::shape, "its {} are {}, but the input has {} spatial axes", name, list, axes);
    return list.empty() ? Shape(size, otherwise) : list;
  };
  if (!kernel.empty() && !kernel_.empty() && kernel != kernel_)
    fail(ErrorKind::shape, "its kernel_shape is {}, but the weight's is {}", kernel_, kernel);
  if (kernel.empty() && kernel_.empty()) fail(ErrorKind::format, "its kernel_shape is missing");
  const Shape pads = filled(auto_pad_ == "VALID" ? Shape() : pads_, 2 * axes, 0, "pads");
  return {inputs,
          filled(kernel.empty() ? kernel_ : kernel, axes, 1, "kernel's sizes"),
          filled(strides_, axes, 1, "strides"),
          filled(dilations_, axes, 1, "dilations"),
          std::span(pads).first(axes),
          std::span(pads).last(axes)};
}

Windows WindowAttributes::over(const Shape& inputs, const Shape& kernel, bool rounds_up) const {
  Windows windows = as_stated(inputs, kernel);
  for (int i = 0; i < windows.axes(); ++i) {
    const std::int64_t stride = windows.strides[i];
    if (auto_pad_.starts_with("SAME")) {
      const std::int64_t last_start = (inputs[i] - 1) / stride * stride;
      const std::int64_t total =
          std::max<std::int64_t>(last_start + windows.reach(i) - inputs[i], 0);
      windows.before[i] = auto_pad_ == "SAME_UPPER" ? total / 2 : total - total / 2;
      windows.after[i] = total - windows.before[i];
    }
    const std::int64_t slack = inputs[i] + windows.before[i] + windows.after[i] - windows.reach(i);
    const std::int64_t reached = slack + (rounds_up ? stride - 1 : 0);
    if (reached < 0) {
      fail(ErrorKind::shape, "the kernel {} with the dilations {} is larger than the input {}",
           windows.kernel, windows.dilations, inputs);
    }
    std::int64_t last = reached / stride;
    // Rounding up adds no window that would start in the padding.
    if (rounds_up && last > 0 && last * stride >= inputs[i] + windows.before[i]) --last;
    windows.outputs.push_back(last + 1);
  }
  return windows;
}

}  // namespace weft::onnx
