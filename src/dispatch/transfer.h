#pragma once

#include <weft/op.h>

namespace weft {

/// Copies a tensor to another device.
class Transfer final : public Op {
 public:
  explicit Transfer(Device target) : target_(target) {}

  std::string_view name() const override { return "to"; }
  Specs outputs(const Specs& in) const override;
  bool portable(const Tensors& in, const Tensors& out) const override;
  Tensors backward(const Backward& context) const override;
  Saved saved(Positions /*needs*/) const override { return {}; }
  Traits traits() const override { return {.pure = true, .chooses_device = true}; }
  std::optional<InputAxes> independent_along(const Specs& /*in*/, int axis) const override {
    return InputAxes{axis};
  }
  OpParameters parameters() const override { return {{"device", to_string(target_)}}; }

 private:
  Device target_;
};

}  // namespace weft
