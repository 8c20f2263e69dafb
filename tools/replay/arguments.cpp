#include "arguments.h"

#include <stdexcept>

namespace replay {

using weft::Scalar;

const weft::Tensor& Arguments::tensor(std::size_t i) const {
  return values_[expect<Slot>(list_[i], i, "a tensor").position];
}

weft::Operand Arguments::operand(std::size_t i) const {
  if (std::holds_alternative<Slot>(list_[i])) return tensor(i);
  return expect<Scalar>(list_[i], i, "a tensor or a number");
}

Scalar Arguments::number(std::size_t i) const { return expect<Scalar>(list_[i], i, "a number"); }

weft::Tensor Arguments::optional_tensor(std::size_t i) const {
  return is_null(i) ? weft::Tensor() : tensor(i);
}

std::optional<Scalar> Arguments::optional_number(std::size_t i) const {
  return is_null(i) ? std::nullopt : std::optional(number(i));
}

std::optional<std::int64_t> Arguments::optional_integer(std::size_t i) const {
  return is_null(i) ? std::nullopt : std::optional(integer(i));
}

std::optional<double> Arguments::optional_real(std::size_t i) const {
  return is_null(i) ? std::nullopt : std::optional(real(i));
}

weft::Tensors Arguments::tensors(std::size_t i) const {
  weft::Tensors list;
  for (const Item& item : items(i)) {
    list.push_back(values_[expect<Slot>(item, i, "a list of tensors").position]);
  }
  return list;
}

weft::Ints Arguments::integers(std::size_t i) const {
  weft::Ints list;
  for (const Item& item : items(i)) {
    list.push_back(expect<Scalar>(item, i, "a list of integers").to_integer());
  }
  return list;
}

std::vector<double> Arguments::reals(std::size_t i) const {
  std::vector<double> list;
  for (const Item& item : items(i)) {
    list.push_back(expect<Scalar>(item, i, "a list of numbers").to_double());
  }
  return list;
}

const std::string& Arguments::word(std::size_t i) const {
  return expect<std::string>(list_[i], i, "a word");
}

const std::vector<Item>& Arguments::items(std::size_t i) const {
  static const std::vector<Item> none;
  return is_null(i) ? none : expect<std::vector<Item>>(list_[i], i, "a list");
}

void Arguments::refuse(std::size_t i, std::string_view expected) {
  throw std::invalid_argument("args[" + std::to_string(i) + "] must be " + std::string(expected));
}

}  // namespace replay
