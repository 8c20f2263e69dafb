#pragma once

#include <cstddef>
#include <vector>

#include <weft/tensor.h>

#include "arguments.h"
#include "operations.h"

namespace replay {

struct Step {
  const Operation* operation = nullptr;
  std::vector<Argument> arguments;
  std::vector<Slot> results;
};

/// The steps of a case, ready to run again and again with no look-up by name.
class Program {
 public:
  /// The inputs are in the first slots. Each other slot is written by one step, before it is read.
  Program(std::vector<Step> steps, std::vector<Slot> outputs, std::size_t slot_count);

  /// Gives the outputs. Every other value is dropped after its last use.
  std::vector<weft::Tensor> run(const std::vector<weft::Tensor>& inputs) const;

 private:
  std::vector<Step> steps_;
  std::vector<Slot> outputs_;
  std::size_t slot_count_;
  /// For each step, the values that nothing after it needs.
  std::vector<std::vector<Slot>> finished_;
};

}  // namespace replay
