#include <weft/nn/containers.h>

#include "core/fail.h"

namespace weft {

std::size_t detail::module_position(std::int64_t position, std::size_t size) {
  const auto count = static_cast<std::int64_t>(size);
  if (position < -count || position >= count) {
    fail(ErrorKind::index, "position {} is out of range for a list of {} modules", position, size);
  }
  return static_cast<std::size_t>(position < 0 ? position + count : position);
}

Tensor nn::Layer::operator()(const Tensor& x) const {
  if (!function_) fail(ErrorKind::argument, "Layer: the function is empty");
  return function_(x);
}

Tensor nn::Sequential::operator()(const Tensor& x) const {
  Tensor y = x;
  for (const Layer& layer : *this) y = layer(y);
  return y;
}

}  // namespace weft
