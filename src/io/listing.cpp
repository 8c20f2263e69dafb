#include "io/listing.h"

#include <algorithm>

#include "io/damage.h"

namespace weft {

Spec checked_spec(std::string_view name, DType dtype, const Shape& shape) {
  // A size of 0 counts as 1 here, because the strides of an empty tensor must fit too.
  std::int64_t reach = size_of(dtype);
  for (const std::int64_t size : shape) {
    if (size < 0) refuse("the tensor '{:.200}' has the shape {}", name, shape);
    if (__builtin_mul_overflow(reach, std::max<std::int64_t>(size, 1), &reach)) {
      refuse("the shape {} of the tensor '{:.200}' overflows 64 bits", shape, name);
    }
  }
  return {dtype, shape};
}

}  // namespace weft
