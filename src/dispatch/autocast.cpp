#include <weft/autocast.h>

#include "core/fail.h"

namespace weft {
namespace {

constinit thread_local std::optional<DType> current;

}  // namespace

Autocast::Autocast(std::optional<DType> dtype) : outer_(current) {
  if (dtype && dtype != DType::f16 && dtype != DType::bf16) {
    fail(ErrorKind::dtype, "Autocast: expected f16 or bf16, got {}", *dtype);
  }
  current = dtype;
}

Autocast::~Autocast() { current = outer_; }

std::optional<DType> Autocast::dtype() { return current; }

}  // namespace weft
