#include <weft/accessor.h>

#include "core/fail.h"

namespace weft {

void detail::fail_access(const Spec& spec, const Shape& coordinates) {
  if (coordinates.size() != spec.shape.size()) {
    fail(ErrorKind::shape, "{} takes {} coordinates, got {}", spec, spec.dim(), coordinates);
  }
  fail(ErrorKind::index, "the element {} is outside {}", coordinates, spec);
}

void detail::fail_access(const Spec& spec, std::int64_t position) {
  fail(ErrorKind::index, "element number {} is outside {}", position, spec);
}

}  // namespace weft
