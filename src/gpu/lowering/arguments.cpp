#include "gpu/lowering/arguments.h"

#include "core/fail.h"
#include "gpu/generate.h"
#include "gpu/lowering/layout.h"

namespace weft::gpu {

ArgumentWords::ArgumentWords(const tile::Function& function)
    : function_(function), first_scalar_(first_tensor_word) {
  for (const tile::TensorParameter& tensor : function.tensors) {
    tensor_words_.push_back(first_scalar_);
    first_scalar_ += 1 + 2 * tensor.dim;
  }
}

std::string ArgumentWords::variable(int word, std::string name) {
  return names_[word] = std::move(name);
}

std::string ArgumentWords::first_block(int axis) {
  return variable(axis, fmt::format("first_block{}", axis));
}

std::string ArgumentWords::status() { return variable(status_word, "status"); }

std::string ArgumentWords::size(int tensor, int axis) {
  return variable(tensor_words_[tensor] + 1 + axis, fmt::format("tensor{}_size{}", tensor, axis));
}

std::string ArgumentWords::stride(int tensor, int axis) {
  return variable(tensor_words_[tensor] + 1 + function_.tensors[tensor].dim + axis,
                  fmt::format("tensor{}_stride{}", tensor, axis));
}

std::string ArgumentWords::scalar(int position) {
  return variable(first_scalar_ + position, fmt::format("scalar{}", position));
}

std::string ArgumentWords::address(int tensor, const std::vector<std::string>& coordinates) {
  const auto& [dtype, dim, is_output] = function_.tensors[tensor];
  std::string start = variable(tensor_words_[tensor], fmt::format("tensor{}", tensor));
  if (dim == 0) return start;
  std::string offset;
  for (int axis = 0; axis < dim; ++axis) {
    offset +=
        fmt::format("{}{} * {}", axis > 0 ? " + " : "", coordinates[axis], stride(tensor, axis));
  }
  return fmt::format("{} + ({}) * {}", start, offset, size_of(dtype));
}

std::string ArgumentWords::contains(int tensor, const std::vector<std::string>& coordinates) {
  std::string condition = "true";
  for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
    const std::string within =
        fmt::format("is_within({}, {})", coordinates[axis], size(tensor, axis));
    condition = axis == 0 ? within : fmt::format("both({}, {})", condition, within);
  }
  return condition;
}

std::string ArgumentWords::starts_vector(int tensor, const std::vector<std::string>& coordinates) {
  const auto& [dtype, dim, is_output] = function_.tensors[tensor];
  return fmt::format("{} && {} <= {} - {} && {} == 1 && (({}) & {}) == 0",
                     contains(tensor, coordinates), coordinates.back(), size(tensor, dim - 1),
                     vector_width, stride(tensor, dim - 1), address(tensor, coordinates),
                     vector_width * size_of(dtype) - 1);
}

Statements ArgumentWords::declarations() const {
  Statements statements;
  for (const auto& [word, name] : names_) {
    statements.push_back(
        {Statement::Kind::declare, fmt::format("argument({})", word), name, DType::i64});
  }
  return statements;
}

}  // namespace weft::gpu
