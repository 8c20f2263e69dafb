#pragma once

#include <cstdint>
#include <vector>

#include <weft/compile.h>

namespace weft::plan {

/// Throws if an axis cannot be right for any call.
void check_axes(const std::vector<VaryingAxis>& axes);

/// One call's inputs, padded along the varying axes.
class Padded {
 public:
  /// Both arguments must outlive it.
  Padded(const std::vector<VaryingAxis>& axes, const Tensors& inputs);

  const Tensors& inputs() const { return axes_.empty() ? given_ : padded_; }

  /// The true inputs that have been copied.
  Tensors copied() const;
  /// Whether one of those overlaps another input.
  bool parts_aliases() const;

  /// Trims the outputs, and gives the true inputs what the call has written to their copies.
  void finish(Tensors& outputs) const;

 private:
  struct Sizes {
    std::int64_t given;
    std::int64_t padded;
  };

  const std::vector<VaryingAxis>& axes_;
  const Tensors& given_;
  Tensors padded_;
  std::vector<Sizes> sizes_;
  std::vector<std::uint64_t> versions_;
};

}  // namespace weft::plan
