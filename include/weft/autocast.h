#pragma once

#include <optional>

#include <weft/dtype.h>

#pragma GCC visibility push(default)

namespace weft {

/// While it lives, this thread's matrix products, convolutions and attention round their f32
/// operands to 16 bits, and so do their gradients. Their results are f32 again, so parameters and
/// all other ops stay as they are.
class Autocast {
 public:
  /// f16 or bf16. Nothing switches an outer scope off.
  explicit Autocast(std::optional<DType> dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

  /// That of the innermost scope.
  static std::optional<DType> dtype();

 private:
  std::optional<DType> outer_;
};

}  // namespace weft

#pragma GCC visibility pop
