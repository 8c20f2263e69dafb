#include "plan/buckets.h"

#include <algorithm>
#include <bit>

#include <weft/grad_mode.h>
#include <weft/ops/rearrange.h>

#include "core/axes.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "plan/overlap.h"
#include "plan/tracer.h"

namespace weft::plan {
namespace {

/// The size of an axis that `axis` names in one of `tensors`.
std::int64_t size_along(const VaryingAxis& axis, const char* what, const Tensors& tensors,
                        std::size_t position, std::int64_t dim) {
  if (position >= tensors.size() || !tensors[position].defined()) {
    fail(ErrorKind::argument, "the varying axis '{}' names {} {}, which is absent", axis.name, what,
         position);
  }
  const Tensor& tensor = tensors[position];
  if (dim < -tensor.dim() || dim >= tensor.dim()) {
    fail(ErrorKind::shape, "the varying axis '{}' names axis {} of {} {}, which is {}", axis.name,
         dim, what, position, tensor.spec());
  }
  return tensor.size(dim);
}

std::int64_t bucket_for(const VaryingAxis& axis, std::int64_t size) {
  if (axis.buckets.empty()) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size)));
  }
  std::optional<std::int64_t> best;
  for (const std::int64_t bucket : axis.buckets) {
    if (bucket >= size && bucket <= best.value_or(bucket)) best = bucket;
  }
  if (best) return *best;
  fail(ErrorKind::shape, "the varying axis '{}' has the size {}, but its largest bucket is {}",
       axis.name, size, std::ranges::max(axis.buckets));
}

Tensor extended(const Tensor& x, std::int64_t dim, std::int64_t amount, Scalar fill) {
  if (amount == 0) return x;
  Shape amounts(2 * (dim < 0 ? -dim : x.dim() - dim), 0);
  amounts.back() = amount;
  return pad(x, amounts, {.value = fill});
}

Tensor with_last_repeated(const Tensor& x, std::int64_t dim, std::int64_t size) {
  if (x.size(dim) == size) return x;
  const Tensor last = x.narrow(dim, x.size(dim) - 1, 1);
  Shape shape = x.shape();
  shape[wrap_axis(dim, x.dim())] = size - x.size(dim);
  return cat({x, last.expand(shape)}, dim);
}

bool has_fill(const VaryingAxis& axis) {
  return std::ranges::any_of(axis.inputs, [](const auto& each) { return each.fill.has_value(); });
}

}  // namespace

void check_axes(const std::vector<VaryingAxis>& axes) {
  for (const VaryingAxis& axis : axes) {
    if (axis.inputs.empty()) {
      fail(ErrorKind::argument, "the varying axis '{}' names no input", axis.name);
    }
    if (std::ranges::any_of(axis.buckets, [](std::int64_t size) { return size < 1; })) {
      fail(ErrorKind::argument, "the buckets of '{}' must be positive", axis.name);
    }
  }
}

Padded::Padded(const std::vector<VaryingAxis>& axes, const Tensors& inputs)
    : axes_(axes), given_(inputs) {
  if (axes.empty()) return;
  const OpScope scope("compile");
  padded_ = inputs;
  for (const VaryingAxis& axis : axes) {
    const VaryingAxis::OfInput& first = axis.inputs[0];
    const std::int64_t size = size_along(axis, "input", inputs, first.input, first.axis);
    const std::int64_t bucket = bucket_for(axis, size);
    const bool is_filled = has_fill(axis);
    sizes_.push_back({size, is_filled ? bucket : size, bucket});
    for (const auto& [input, dim, fill] : axis.inputs) {
      if (const std::int64_t other = size_along(axis, "input", inputs, input, dim); other != size) {
        fail(ErrorKind::shape, "the varying axis '{}' is {} in input {}, but {} in input {}",
             axis.name, size, first.input, other, input);
      }
      if (!is_filled) continue;
      Tensor& x = padded_[input];
      x = extended(x, dim, bucket - x.size(dim), fill.value_or(0));
    }
  }
  note_versions();
}

bool Padded::has_unfilled_axes() const { return std::ranges::any_of(sizes_, &Sizes::is_short); }

void Padded::pad_unfilled_axes() {
  const OpScope scope("compile");
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (!sizes_[i].is_short()) continue;
    for (const VaryingAxis::OfInput& each : axes_[i].inputs) {
      padded_[each.input] = with_last_repeated(padded_[each.input], each.axis, sizes_[i].bucket);
    }
    sizes_[i].padded = sizes_[i].bucket;
  }
  note_versions();
}

Tensors Padded::fully_padded_placeholders() const {
  Tracer discarded;
  for (const Tensor& input : padded_) discarded.add_input(input);
  const Recording recording(discarded);
  Padded whole = *this;
  whole.pad_unfilled_axes();
  return whole.padded_;
}

std::vector<Trim> Padded::unfilled_trims() const {
  std::vector<Trim> trims;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (!sizes_[i].is_short()) continue;
    for (const auto& [output, dim] : axes_[i].outputs) trims.push_back({output, dim});
  }
  return trims;
}

void Padded::note_versions() {
  versions_.clear();
  for (const Tensor& input : padded_) {
    versions_.push_back(input.defined() ? version_of(input) : 0);
  }
}

Tensors Padded::copied() const {
  Tensors list;
  for (std::size_t i = 0; i < padded_.size(); ++i) {
    if (padded_[i].defined() && !padded_[i].is_same(given_[i])) list.push_back(given_[i]);
  }
  return list;
}

bool Padded::breaks_alias() const {
  if (copied().empty()) return false;
  const auto is_copied = [&](std::size_t i) { return !padded_[i].is_same(given_[i]); };
  const OverlapGroups groups = overlap_groups(given_, Overlap::across_storages);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i] != i && (is_copied(i) || is_copied(groups[i]))) return true;
  }
  return false;
}

void Padded::finish(Tensors& outputs) const {
  const OpScope scope("compile");
  for (std::size_t i = 0; i < padded_.size(); ++i) {
    Tensor copy = padded_[i];
    if (!copy.defined() || copy.is_same(given_[i])) continue;
    if (version_of(copy) == versions_[i]) continue;
    const NoGrad no_grad;
    for (int dim = 0; dim < copy.dim(); ++dim) copy = copy.narrow(dim, 0, given_[i].size(dim));
    given_[i].copy_(copy);
  }
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const bool is_filled = has_fill(axes_[i]);
    for (const auto& [output, dim] : axes_[i].outputs) {
      if (size_along(axes_[i], "output", outputs, output, dim) != sizes_[i].padded) {
        fail(ErrorKind::shape, "the varying axis '{}' is {}, but axis {} of output {}, {}, is not",
             axes_[i].name, sizes_[i].padded, dim, output, outputs[output].spec());
      }
      if (sizes_[i].padded == sizes_[i].given) continue;
      const bool was_contiguous = outputs[output].is_contiguous();
      outputs[output] = outputs[output].narrow(dim, 0, sizes_[i].given);
      // Trimming an inner axis leaves gaps, which the eager function's result does not have.
      if (was_contiguous && !is_filled) outputs[output] = outputs[output].contiguous();
    }
  }
}

}  // namespace weft::plan
