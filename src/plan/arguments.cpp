#include "plan/arguments.h"

#include <algorithm>
#include <limits>

#include <weft/autocast.h>
#include <weft/grad_mode.h>

#include "core/layout.h"

namespace weft::plan {

Arguments::Arguments(const Tensors& inputs) : inputs_(inputs), bindings_(inputs.size()) {
  find_groups();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    // Aliasing inputs share one binding. Its start is aligned to their widest dtype, so that each
    // one's offset from it is a whole number of elements.
    std::int64_t first = std::numeric_limits<std::int64_t>::max();
    std::int64_t widest = 1;
    for (std::size_t other = groups_[i]; other < inputs.size(); ++other) {
      if (groups_[other] != groups_[i]) continue;
      const std::int64_t size = size_of(inputs[other].dtype());
      first = std::min(first, extent_of(inputs[other].spec()).first * size);
      widest = std::max(widest, size);
    }
    bindings_[i] = {impl_of(inputs[i]).storage, first - first % widest};
  }
}

void Arguments::find_groups() {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    groups_.push_back(i);
    const Tensor& input = inputs_[i];
    for (std::size_t other = 0; input.defined() && other < i; ++other) {
      if (!inputs_[other].defined()) continue;
      const bool is_shared = input.shares_storage(inputs_[other]);
      const bool is_exposed = impl_of(input).storage->exposed;
      if ((!is_shared && !is_exposed) || !may_overlap(input, inputs_[other])) continue;
      has_hidden_overlap_ = has_hidden_overlap_ || !is_shared;
      const std::size_t kept = std::min(groups_[i], groups_[other]);
      const std::size_t dropped = std::max(groups_[i], groups_[other]);
      if (is_shared) std::ranges::replace(groups_, dropped, kept);
    }
  }
}

std::size_t Arguments::first_same_as(std::size_t position) const {
  const auto is_same = [&](const Tensor& other) {
    return other.defined() && other.is_same(inputs_[position]);
  };
  return std::ranges::find_if(inputs_, is_same) - inputs_.begin();
}

std::int64_t Arguments::offset_in_binding(std::size_t position) const {
  const Spec& spec = inputs_[position].spec();
  return spec.numel() == 0 ? 0 : spec.offset - bindings_[position].first_byte / size_of(spec.dtype);
}

std::string Arguments::key() const {
  std::string key;
  const auto add = [&](auto... values) {
    const std::int64_t words[] = {static_cast<std::int64_t>(values)...};
    key.append(reinterpret_cast<const char*>(words), sizeof words);
  };
  add(is_grad_enabled(), Autocast::dtype().value_or(DType::f32));
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& input = inputs_[i];
    add(input.defined() ? input.dim() : -1);
    if (!input.defined()) continue;
    const Spec& spec = input.spec();
    add(spec.dtype, spec.device.kind(), spec.device.index(), groups_[i], first_same_as(i),
        offset_in_binding(i), input.requires_grad(), input.is_leaf());
    for (int axis = 0; axis < spec.dim(); ++axis) add(spec.shape[axis], spec.strides[axis]);
  }
  return key;
}

Tensors Arguments::placeholders() const {
  Tensors made(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].defined()) continue;
    if (const std::size_t first = first_same_as(i); first < i) {
      made[i] = made[first];
      continue;
    }
    Spec spec = inputs_[i].spec();
    spec.offset = offset_in_binding(i);
    made[i] = placeholder(spec);
    if (groups_[i] < i) {
      const std::shared_ptr<Storage>& shared = impl_of(made[groups_[i]]).storage;
      shared->bytes = std::max(shared->bytes, impl_of(made[i]).storage->bytes);
      made[i] = tensor_on(shared, spec);
    }
    impl_of(made[i]).requires_grad = inputs_[i].requires_grad();
  }
  return made;
}

}  // namespace weft::plan
