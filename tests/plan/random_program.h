#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include <weft/tensor.h>

namespace weft::test {

/// A seeded sequence of ops over a pool of matrices: views, writes, and built-in and custom ops.
class RandomProgram {
 public:
  /// Draws steps that succeed on `pool`, which they may write.
  RandomProgram(std::mt19937& random, Tensors pool, bool may_write);

  /// Runs the steps on a pool that starts with `pool`, and returns three of its matrices.
  Tensors operator()(Tensors pool) const;

  /// The steps, for a failure's message.
  const std::string& text() const { return text_; }

 private:
  std::vector<std::function<Tensor(const Tensors&)>> steps_;
  std::vector<std::size_t> results_;
  std::string text_;
};

}  // namespace weft::test
