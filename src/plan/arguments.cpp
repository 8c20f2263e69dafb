#include "plan/arguments.h"

#include <algorithm>

#include <weft/autocast.h>
#include <weft/grad_mode.h>

#include "core/layout.h"
#include "plan/pointer_map.h"

namespace weft::plan {

Arguments::Arguments(const Tensors& inputs)
    : inputs_(inputs),
      groups_(overlap_groups(inputs, Overlap::within_storages)),
      first_same_(inputs.size()),
      bindings_(inputs.size()) {
  // Aliasing inputs share one binding. Its start is aligned to their widest dtype, so that each
  // one's offset from it is a whole number of elements.
  struct Start {
    std::int64_t first;
    std::int64_t widest;
  };
  SmallVector<Start, 8> starts(inputs.size());  // Of the group that each input is the first of.
  PointerMap<TensorImpl, std::size_t> positions;
  positions.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    first_same_[i] = positions.try_emplace(&impl_of(inputs[i]), i).first;
    const std::int64_t size = size_of(inputs[i].dtype());
    starts[i] = {extent_of(inputs[i].spec()).first * size, size};
    Start& shared = starts[groups_[i]];
    shared = {std::min(shared.first, starts[i].first), std::max(shared.widest, size)};
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const auto [first, widest] = starts[groups_[i]];
    bindings_[i] = {impl_of(inputs[i]).storage, first - first % widest};
  }
}

bool Arguments::has_hidden_overlap() const {
  const auto is_exposed = [](const Tensor& x) {
    return x.defined() && impl_of(x).storage->exposed;
  };
  return std::ranges::any_of(inputs_, is_exposed) &&
         overlap_groups(inputs_, Overlap::across_storages) != groups_;
}

std::int64_t Arguments::offset_in_binding(std::size_t position) const {
  const Spec& spec = inputs_[position].spec();
  return spec.numel() == 0 ? 0 : spec.offset - bindings_[position].first_byte / size_of(spec.dtype);
}

std::string Arguments::key() const {
  std::string key;
  key.reserve(16 + 128 * inputs_.size());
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
    add(spec.dtype, spec.device.kind(), spec.device.index(), groups_[i], first_same_[i],
        offset_in_binding(i), input.requires_grad(), input.is_leaf());
    for (int axis = 0; axis < spec.dim(); ++axis) add(spec.shape[axis], spec.strides[axis]);
  }
  return key;
}

Tensors Arguments::placeholders() const {
  Tensors made(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].defined()) continue;
    if (const std::size_t first = first_same_[i]; first < i) {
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
