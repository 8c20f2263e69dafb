// The sliding windows of convolution and pooling.

#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// Each list has a value for each spatial axis.
struct Windows {
  int axes() const { return static_cast<int>(kernel.size()); }
  /// The inputs from a window's first tap to its last.
  std::int64_t reach(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// What the end of each axis must be padded by for the last window, which may be negative.
  Shape overhang() const;

  /// A view of [batch, channels, outputs..., taps...], of a copy of `x` that is padded with `fill`.
  Tensor unfold(const Tensor& x, const Operand& fill) const;
  /// For each window and tap, [outputs..., taps...], its position among the flattened inputs, or
  /// -1.
  Tensor positions(Device device) const;

  Shape inputs;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  Shape outputs = {};
};

/// The attributes that describe windows.
class WindowAttributes {
 public:
  explicit WindowAttributes(NodeReader& node);

  /// With the defaults filled in, and without the outputs. `kernel` is that of a weight, if any.
  Windows as_stated(const Shape& inputs, const Shape& kernel = {}) const;
  /// The windows over spatial axes of these sizes.
  Windows over(const Shape& inputs, const Shape& kernel = {}, bool rounds_up = false) const;

  std::string_view auto_pad() const { return auto_pad_; }

 private:
  Shape kernel_;
  Shape strides_;
  Shape dilations_;
  Shape pads_;
  std::string_view auto_pad_;
};

/// The sizes after the first two.
Shape spatial_sizes(const Tensor& x);

/// Convolves floats.
Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Windows& windows,
                std::int64_t groups);

}  // namespace weft::onnx
