#include "io/listing.h"

#include <algorithm>

#include "core/tensor_impl.h"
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

void require_valid_bools(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() != DType::boolean) return;
  const auto* bytes = static_cast<const std::uint8_t*>(address_of(tensor));
  if (std::any_of(bytes, bytes + tensor.numel(), [](std::uint8_t byte) { return byte > 1; })) {
    refuse("the bool tensor '{:.200}' holds a byte above 1", name);
  }
}

}  // namespace weft
