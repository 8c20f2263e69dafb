#pragma once

#include <atomic>
#include <optional>

#include "cpu/bounds.h"
#include "cpu/interpreter.h"

namespace weft::cpu {

/// An elementwise function that changes a product's result in place, block by block, while each is
/// still in the cache of the thread that computed it.
class Epilogue {
 public:
  /// `result` is contiguous, and is among `in`.
  Epilogue(const ElementLoop& loop, const Tensors& in, std::span<const Scalar> numbers,
           const Tensor& result)
      : loop_(loop), in_(in), numbers_(numbers), result_(result) {}

  /// For a block that is final. Any thread may call it.
  void on_block(const ElementLoop::Rows& block) const {
    if (!has_blocks_.load(std::memory_order_relaxed)) has_blocks_.store(true);
    loop_.run_rows(in_, numbers_, result_, block);
  }

  /// If the function only bounds the result, as ReLU does, the product may do that in its registers
  /// instead of offering blocks. Once it has got bounds here, it must.
  std::optional<Bounds> take_bounds() const;

  /// For after the product. It takes the whole result if that offered no blocks.
  void finish() const {
    if (!has_blocks_) loop_.run(in_, numbers_, {&result_, 1});
  }

 private:
  const ElementLoop& loop_;
  const Tensors& in_;
  std::span<const Scalar> numbers_;
  const Tensor& result_;
  mutable std::atomic<bool> has_blocks_ = false;
};

}  // namespace weft::cpu
