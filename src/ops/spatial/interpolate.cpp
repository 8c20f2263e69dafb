#include <weft/ops/interpolate.h>

#include <cmath>

#include <weft/ops/elementwise.h>

#include "core/axes.h"
#include "core/fail.h"
#include "ops/spatial/resample.h"

namespace weft {
namespace {

/// Gives the number of spatial axes.
int check_arguments(const Tensor& x, const InterpolateOptions& options) {
  const int axes = x.dim() - 2;
  if (options.mode == InterpolateMode::nearest) {
    if (axes < 1 || axes > 3) {
      fail(ErrorKind::shape, "expected [batch, channels] and 1 to 3 spatial axes, got {}",
           x.spec());
    }
    if (options.align_corners) {
      fail(ErrorKind::argument, "align_corners is for the linear and bilinear modes");
    }
  } else if (axes != (options.mode == InterpolateMode::linear ? 1 : 2)) {
    fail(ErrorKind::shape,
         "after [batch, channels], the linear mode takes one spatial axis and the bilinear mode "
         "two, got {}",
         x.spec());
  }
  if (product(x.shape(), 2, x.dim()) == 0) {
    fail(ErrorKind::shape, "the spatial axes must not be empty, got {}", x.spec());
  }
  if (options.size.empty() == options.scale_factor.empty()) {
    fail(ErrorKind::argument, "expected exactly one of size and scale_factor");
  }
  if (options.scale_factor.size() > 1 && std::ssize(options.scale_factor) != axes) {
    fail(ErrorKind::argument,
         "scale_factor must be one value or one for each of {} spatial axes, got {} values", axes,
         options.scale_factor.size());
  }
  return axes;
}

AxisMap axis_map(const Tensor& x, int axis, const InterpolateOptions& options) {
  AxisMap map{.inputs = x.size(axis + 2)};
  const auto inputs = static_cast<double>(map.inputs);
  if (options.size.empty()) {
    // The factor itself sets the spacing, even where the size is rounded down.
    const double factor = options.scale_factor[options.scale_factor.size() == 1 ? 0 : axis];
    const double size = inputs * factor;
    if (std::isnan(size) || size < 1 || size >= 0x1p62) {
      fail(ErrorKind::argument, "scale_factor {} gives no valid size from {}", factor, map.inputs);
    }
    map.outputs = static_cast<std::int64_t>(size);
    map.step = 1 / factor;
  } else {
    map.outputs = per_axis(options.size, x.dim() - 2, 1, "size")[axis];
    map.step = inputs / static_cast<double>(map.outputs);
  }
  if (map.outputs == map.inputs) return AxisMap::identity(map.inputs);

  if (options.mode == InterpolateMode::nearest) {
    map.method = AxisMap::Method::nearest;
    // PyTorch repeats each element twice then, whichever factor led to it.
    if (map.outputs - map.inputs == map.inputs) map.step = 0.5;
  } else if (options.align_corners) {
    map.method = AxisMap::Method::linear;
    map.step = map.outputs > 1 ? (inputs - 1) / static_cast<double>(map.outputs - 1) : 0;
  } else {
    map.method = AxisMap::Method::linear;
    map.origin = (map.step - 1) / 2;
  }
  return map;
}

Tensor resize(const Tensor& x, int axes, const InterpolateOptions& options) {
  const AxisMap rows = axes == 1 ? AxisMap::identity(x.size(1)) : axis_map(x, axes - 2, options);
  const AxisMap columns = axis_map(x, axes - 1, options);
  Tensor planes = resample(x, rows, columns);
  if (axes < 3) return planes;
  const Tensor flat = planes.flatten(3, 4);
  return resample(flat, axis_map(x, 0, options), AxisMap::identity(flat.size(3)))
      .unflatten(3, {rows.outputs, columns.outputs});
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const OpScope scope("interpolate");
  const int axes = check_arguments(x, options);
  // Images of bytes, which PyTorch takes too.
  if (x.dtype() == DType::u8) return round(resize(x.to(DType::f32), axes, options)).to(DType::u8);
  return resize(x, axes, options);
}

}  // namespace weft
