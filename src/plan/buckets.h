#pragma once

#include <cstdint>
#include <vector>

#include <weft/compile.h>

#include "plan/independence.h"

namespace weft::plan {

/// Throws if an axis names no input, or has a bucket that is not positive.
void check_axes(const std::vector<VaryingAxis>& axes);

/// One call's inputs, padded along the varying axes.
///
/// An axis with a `fill` is always padded. One without is "unfilled": it keeps its size until
/// `pad_unfilled_axes` is called, which needs a proof that padding changes no result.
class Padded {
 public:
  /// Both arguments must outlive it.
  Padded(const std::vector<VaryingAxis>& axes, const Tensors& inputs);

  const Tensors& inputs() const { return axes_.empty() ? given_ : padded_; }

  /// Whether an unfilled axis is shorter than its bucket.
  bool has_unfilled_axes() const;
  /// Repeats the last position along each unfilled axis, up to the size of its bucket.
  void pad_unfilled_axes();
  /// Placeholders for what `inputs` would be after `pad_unfilled_axes`.
  Tensors fully_padded_placeholders() const;
  /// The outputs' axes that would then have to be trimmed.
  std::vector<Trim> unfilled_trims() const;

  /// The caller's inputs that padding has copied.
  Tensors copied() const;
  /// Whether one of those overlaps another input, so that the copy has broken an alias.
  bool breaks_alias() const;

  /// Trims the outputs, and copies in-place writes from padded inputs back to the caller's tensors.
  void finish(Tensors& outputs) const;

 private:
  struct Sizes {
    /// An empty axis has no last position to repeat.
    bool is_short() const { return padded != bucket && given > 0; }

    std::int64_t given;
    std::int64_t padded;
    std::int64_t bucket;
  };

  void note_versions();

  const std::vector<VaryingAxis>& axes_;
  const Tensors& given_;
  Tensors padded_;
  std::vector<Sizes> sizes_;
  std::vector<std::uint64_t> versions_;
};

}  // namespace weft::plan
