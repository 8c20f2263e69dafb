#include <algorithm>

#include <weft/ops/creation.h>
#include <weft/ops/rearrange.h>
#include <weft/ops/reduction.h>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "cpu/copy/pad.h"
#include "ops/pure_op.h"
#include "ops/spatial/window.h"

namespace weft {
namespace {

/// What goes before or after an axis, in the modes that copy from the tensor itself.
Tensor margin(const Tensor& x, int axis, std::int64_t count, PadMode mode, bool before) {
  const std::int64_t size = x.size(axis);
  if (count <= 0) return x.narrow(axis, 0, 0);
  if (mode == PadMode::replicate && size > 0) {
    Shape shape = x.shape();
    shape[axis] = count;
    return x.narrow(axis, before ? 0 : size - 1, 1).expand(shape);
  }
  if (count > (mode == PadMode::reflect ? size - 1 : size)) {
    fail(ErrorKind::shape, "axis {} of {} is too short for a padding of {}", axis, x.spec(), count);
  }
  if (mode == PadMode::circular) return x.narrow(axis, before ? size - count : 0, count);
  return flip(x.narrow(axis, before ? 1 : size - 1 - count, count), axis);
}

/// Applies the negative ones of two paddings.
Tensor crop(const Tensor& x, int axis, std::int64_t before, std::int64_t after) {
  const std::int64_t head = std::min<std::int64_t>(before, 0);
  const std::int64_t tail = std::min<std::int64_t>(after, 0);
  const std::int64_t length = checked_add(x.size(axis) + head, tail);
  if (length < 0) {
    fail(ErrorKind::shape, "the paddings {} and {} crop more than axis {} of {} holds", before,
         after, axis, x.spec());
  }
  return x.narrow(axis, -head, length);
}

/// Puts its input into a larger tensor, `before[i]` elements from the start of axis i.
class PadWithConstant final : public PureOp {
 public:
  PadWithConstant(Shape before, Shape shape, Scalar value)
      : before_(std::move(before)), shape_(std::move(shape)), value_(value) {}

  std::string_view name() const override { return "pad"; }
  OpParameters parameters() const override {
    return {{"before", before_}, {"shape", shape_}, {"value", value_}};
  }

  Specs outputs(const Specs& in) const override {
    require_fits(value_, in[0].dtype);
    return {Spec(in[0].dtype, shape_)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (in[0].shape[axis] != shape_[axis]) return {};
    return InputAxes{axis};
  }

  std::optional<KnownOp> known_as(const Specs& /*in*/) const override {
    if (value_.real() != 0 || value_.imag() != 0) return {};
    return KnownOp{KnownOp::Kind::zero_padding, 0, before_};
  }

  ChannelsLast channels_last(const Specs& /*in*/, Positions /*constant*/) const override {
    return ChannelsLast::supported;
  }

  Tensor in_channels_last(const Tensors& in) const override {
    PadWithConstant moved = *this;
    for (Shape* list : {&moved.before_, &moved.shape_})
      std::rotate(list->begin() + 1, list->begin() + 2, list->end());
    return apply(moved, {in[0].movedim(1, -1)})[0].movedim(-1, 1);
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    out[0].fill_(value_);
    inside(out[0], in[0].shape()).copy_(in[0]);
    return true;
  }

  Tensors backward(const Backward& context) const override {
    return {inside(context.grads[0], context.specs[0].shape)};
  }
  Saved saved(Positions /*needs*/) const override { return {}; }

 private:
  Tensor inside(const Tensor& padded, const Shape& sizes) const {
    Window window(shape_);
    for (int axis = 0; axis < padded.dim(); ++axis) window.cut(axis, before_[axis], sizes[axis]);
    return apply(window, {padded})[0];
  }

  Shape before_;
  Shape shape_;
  Scalar value_;
};

Tensor pad_constant(Tensor x, const Ints& pads, Scalar value) {
  Shape shape = x.shape();
  Shape before(shape.size(), 0);
  for (int i = 0, axis = x.dim() - 1; i < std::ssize(pads); i += 2, --axis) {
    if (pads[i] < 0 || pads[i + 1] < 0) x = crop(x, axis, pads[i], pads[i + 1]);
    shape[axis] = checked_add(checked_add(shape[axis], pads[i]), pads[i + 1]);
    before[axis] = std::max<std::int64_t>(pads[i], 0);
  }
  return apply(PadWithConstant(before, shape, value), {x})[0];
}

Tensor pad_with_margins(const Tensor& x, const Ints& pads, PadMode mode) {
  Tensor result = x;
  for (int i = 0, axis = x.dim() - 1; i < std::ssize(pads); i += 2, --axis) {
    // PyTorch wraps around what is left after cropping, but mirrors the whole.
    const bool crops_first = mode == PadMode::circular;
    if (crops_first) result = crop(result, axis, pads[i], pads[i + 1]);
    result = cat({margin(result, axis, pads[i], mode, true), result,
                  margin(result, axis, pads[i + 1], mode, false)},
                 axis);
    if (!crops_first) result = crop(result, axis, pads[i], pads[i + 1]);
  }
  return result.contiguous();
}

/// `pad_with_margins` in one pass, for pads that neither crop nor reach past the other end.
class PadByCopying final : public PureOp {
 public:
  PadByCopying(Ints pads, PadMode mode) : pads_(std::move(pads)), mode_(mode) {}

  static bool takes(const Tensor& x, const Ints& pads) {
    for (int i = 0; i < std::ssize(pads); ++i) {
      if (pads[i] < 0 || pads[i] >= x.size(-1 - i / 2)) return false;
    }
    return x.device().is_cpu() && x.numel() > 0;
  }

  std::string_view name() const override { return "pad"; }
  OpParameters parameters() const override {
    return {{"pads", pads_}, {"mode", static_cast<int>(mode_)}};
  }
  Traits traits() const override { return {.contiguous = {0}, .pure = true}; }
  Specs outputs(const Specs& in) const override {
    Shape shape = in[0].shape;
    for (std::size_t i = 0; i < pads_.size(); ++i) shape[shape.size() - 1 - i / 2] += pads_[i];
    return {Spec(in[0].dtype, shape)};
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    const auto first = 2 * static_cast<std::size_t>(in[0].dim() - 1 - axis);
    if (first < pads_.size() && pads_[first] + pads_[first + 1] > 0) return {};
    return InputAxes{axis};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    std::vector<cpu::AxisSources> sources;
    for (auto i = std::ssize(pads_) - 2; i >= 0; i -= 2) {
      const std::int64_t size = in[0].size(-1 - i / 2);
      cpu::AxisSources& axis = sources.emplace_back();
      for (std::int64_t at = -pads_[i]; at < size + pads_[i + 1]; ++at)
        axis.push_back(source_of(at, size));
    }
    cpu::pad_by_copying(out[0], in[0], sources, pads_[0]);
    return true;
  }
  Tensors backward(const Backward& context) const override;
  Saved saved(Positions /*needs*/) const override { return {}; }

 private:
  std::int64_t source_of(std::int64_t at, std::int64_t size) const {
    if (at >= 0 && at < size) return at;
    if (mode_ == PadMode::replicate) return at < 0 ? 0 : size - 1;
    if (mode_ == PadMode::circular) return at < 0 ? at + size : at - size;
    return at < 0 ? -at : 2 * (size - 1) - at;
  }

  Ints pads_;
  PadMode mode_;
};

/// Each margin's gradient is added to the part that it was copied from.
Tensors PadByCopying::backward(const Backward& context) const {
  Tensor grad = context.grads[0];
  for (int i = 0, axis = grad.dim() - 1; i < std::ssize(pads_); i += 2, --axis) {
    const std::int64_t size = context.specs[0].shape[axis];
    const Tensors parts = grad.split(Shape{pads_[i], size, pads_[i + 1]}, axis);
    std::vector<Window> windows = {Window(parts[1].shape())};
    Tensors terms = {parts[1]};
    for (const bool before : {true, false}) {
      Tensor term = parts[before ? 0 : 2];
      const std::int64_t count = term.size(axis);
      if (count == 0) continue;
      if (mode_ == PadMode::reflect) term = flip(term, axis);
      if (mode_ == PadMode::replicate) term = sum(term, axis, {.keepdim = true});
      const std::int64_t first = before ? -count : size;
      const std::int64_t start =
          std::min(source_of(first, size), source_of(first + count - 1, size));
      windows.push_back(Window(parts[1].shape()).cut(axis, start, term.size(axis)));
      terms.push_back(term);
    }
    grad = sum_of_windows(parts[1].spec(), std::move(windows), terms);
  }
  return {grad};
}

}  // namespace

Tensor pad(const Tensor& x, const Ints& pads, const PadOptions& options) {
  const OpScope scope("pad");
  if (pads.size() % 2 != 0 || pads.size() > 2 * x.shape().size()) {
    fail(ErrorKind::argument, "expected two amounts for each of some axes of {}, got {}", x.spec(),
         pads);
  }
  if (options.mode == PadMode::constant || pads.empty())
    return pad_constant(x, pads, options.value);
  if (!PadByCopying::takes(x, pads)) return pad_with_margins(x, pads, options.mode);
  return apply(PadByCopying(pads, options.mode), {x})[0];
}

}  // namespace weft
