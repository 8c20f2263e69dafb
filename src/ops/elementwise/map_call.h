#pragma once

#include <memory>
#include <span>

#include "ops/elementwise/map.h"

namespace weft {

/// An elementwise op has one program for each compute dtype.
inline constexpr std::size_t program_slots = 4;

constexpr std::size_t program_slot(DType type) {
  return (is_floating_point(type) ? 2 : 0) + size_of(type) / 8;
}

/// One call of an elementwise op, whether built in or a user's.
class MapCall {
 public:
  /// Checks the dtypes of the operands, which must outlive the call.
  MapCall(const MapOptions& options, std::span<const Operand> operands);

  /// The dtype that the operands share.
  DType dtype() const { return dtype_; }

  /// Applies the op's program for that dtype. `owner` is null if the program is never freed.
  Tensors run(const MapProgram& program, bool in_place,
              std::shared_ptr<const MapProgram> owner = {}) const;

 private:
  std::span<const Operand> operands_;
  NumberUse number_use_;
  DType dtype_;
};

}  // namespace weft
