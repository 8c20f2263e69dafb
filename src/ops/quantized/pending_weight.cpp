#include "ops/quantized/pending_weight.h"

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "cpu/quantized/layout.h"

namespace weft {

PendingWeight::PendingWeight(const QuantizedTensor& weight) : weight_(weight) {
  if (weight.shape().size() == 2) read_ = pending_reader(weight.data());
}

std::int64_t PendingWeight::rows_in_slice() const {
  return weight_.is_interleaved() ? cpu::panel_rows : 1;
}

std::int64_t PendingWeight::slice_bytes() const {
  const Tensor& data = weight_.data();
  return data.numel() / data.size(0) * size_of(data.dtype());
}

QuantizedTensor PendingWeight::rows(std::int64_t first, std::int64_t count) const {
  constexpr std::int64_t least_bytes_for_a_thread = 1 << 16;
  Shape shape = weight_.data().shape();
  shape[0] = ceil_div(count, rows_in_slice());
  const Tensor copy = allocate_tensor(Spec(weight_.data().dtype(), shape));
  std::byte* const to = first_byte(copy);
  const std::int64_t step = slice_bytes();
  const std::int64_t first_slice = first / rows_in_slice();
  parallel_for(shape[0], ceil_div(least_bytes_for_a_thread, step),
               [&](std::int64_t begin, std::int64_t end) {
                 read_((first_slice + begin) * step,
                       std::span(to + begin * step, (end - begin) * step));
               });
  return {weight_.format(), {count, weight_.size(1)}, copy};
}

}  // namespace weft
