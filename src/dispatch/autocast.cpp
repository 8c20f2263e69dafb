#include <weft/autocast.h>

#include "core/fail.h"

namespace weft {

Autocast::Autocast(std::optional<DType> dtype) : outer_(thread_modes.autocast) {
  if (dtype && dtype != DType::f16 && dtype != DType::bf16) {
    fail(ErrorKind::dtype, "Autocast: expected f16 or bf16, got {}", *dtype);
  }
  thread_modes.autocast = dtype;
}

Autocast::~Autocast() { thread_modes.autocast = outer_; }

std::optional<DType> Autocast::dtype() { return thread_modes.autocast; }

}  // namespace weft
