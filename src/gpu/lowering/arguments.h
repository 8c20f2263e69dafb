#pragma once

#include <map>
#include <string>
#include <vector>

#include "gpu/lowering/thread_program.h"

namespace weft::gpu {

/// The argument words of gpu/generate.h, as i64 variables. Only those that are asked for are read.
class ArgumentWords {
 public:
  explicit ArgumentWords(const tile::Function& function);

  int count() const { return first_scalar_ + function_.parameter_count; }

  std::string first_block(int axis);
  std::string status();
  std::string size(int tensor, int axis);
  std::string scalar(int position);

  /// The address of the element at these i64 coordinates.
  std::string address(int tensor, const std::vector<std::string>& coordinates);
  /// The condition that the coordinates are within the tensor.
  std::string contains(int tensor, const std::vector<std::string>& coordinates);
  /// The condition for a vector access from that element on: the vector is aligned, contiguous and
  /// within the tensor.
  std::string starts_vector(int tensor, const std::vector<std::string>& coordinates);

  /// The declarations of all the variables that were asked for.
  Statements declarations() const;

 private:
  std::string variable(int word, std::string name);
  std::string stride(int tensor, int axis);

  const tile::Function& function_;
  std::vector<int> tensor_words_;
  int first_scalar_;
  std::map<int, std::string> names_;
};

}  // namespace weft::gpu
