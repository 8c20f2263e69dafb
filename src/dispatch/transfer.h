#pragma once

#include <weft/op.h>

#include "dispatch/built_in.h"

namespace weft {

/// Copies a tensor to another device. Its output goes where its rule says.
class Transfer final : public BuiltIn {
 public:
  explicit Transfer(Device target) : target_(target) {}

  std::string_view name() const override { return "to"; }
  Specs outputs(const Specs& in) const override;
  bool portable(const Tensors& in, const Tensors& out) const override;
  Tensors backward(const Backward& context) const override;
  Saved saved(Positions /*needs*/) const override { return {}; }
  OpParameters parameters() const override { return {{"device", to_string(target_)}}; }

 private:
  Device target_;
};

}  // namespace weft
