#pragma once

#include <optional>
#include <utility>

#include <weft/quantized.h>

#pragma GCC visibility push(default)

namespace weft::nn {

struct WeightOptions {
  /// The parameter is [..., in, out], as GPT-2's are, and not [..., out, in].
  bool transposed = false;
  /// Its rows are looked up, as an `Embedding`'s are, and not multiplied by.
  bool is_table = false;
};

/// Reads a parameter that may be stored in fewer bits than its layer computes in: as 16-bit floats,
/// or as quantized blocks. `Module::add_weight` makes one. See docs/quantization.md.
///
/// The parameter stays the same tensor in every form, so layers that share it stay tied. While it
/// is quantized it has its shape, dtype and device, but to use its elements is an error.
class Weight {
 public:
  explicit Weight(Tensor parameter, const WeightOptions& options = {})
      : parameter_(std::move(parameter)), options_(options) {}

  const Tensor& parameter() const { return parameter_; }
  const WeightOptions& options() const { return options_; }
  /// What the layer computes in.
  DType dtype() const;

  /// The weight as [..., out, in], for the ops of quantized.h. It is empty if `values` is to be
  /// used instead: the weight is stored in `dtype()`, or it needs a gradient.
  std::optional<QuantizedTensor> quantized() const;
  /// The weight as [..., out, in] in `dtype()`, which is a copy unless it is stored so.
  [[nodiscard]] Tensor values() const;
  /// `linear` with `quantized()` if there is one, and otherwise with `values()`.
  [[nodiscard]] Tensor linear(const Tensor& x, const Tensor& bias = {}) const;

  /// Freezes the parameter, and stores it as `value` ([..., out, in]) on the device of `value`,
  /// which is shared and not copied. `dtype()` stays.
  void assign(const QuantizedTensor& value) const;

 private:
  Tensor parameter_;
  WeightOptions options_;
};

}  // namespace weft::nn

#pragma GCC visibility pop
