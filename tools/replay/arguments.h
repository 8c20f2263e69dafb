#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <weft/tensor.h>

namespace replay {

/// The place of a named tensor among the values of a running program.
struct Slot {
  std::size_t position = 0;
};

/// A number or a tensor in a list.
using Item = std::variant<weft::Scalar, Slot>;

/// One argument of a step, with its names resolved. `std::monostate` is JSON's null.
using Argument = std::variant<std::monostate, weft::Scalar, Slot, std::string, std::vector<Item>>;

/// The arguments of one step, read by position as the types that weft takes. An argument of another
/// kind than the one asked for is a `std::invalid_argument`.
class Arguments {
 public:
  Arguments(const std::vector<Argument>& list, const std::vector<weft::Tensor>& values)
      : list_(list), values_(values) {}

  const weft::Tensor& tensor(std::size_t i) const;
  weft::Operand operand(std::size_t i) const;
  weft::Scalar number(std::size_t i) const;
  std::int64_t integer(std::size_t i) const { return number(i).to_integer(); }
  double real(std::size_t i) const { return number(i).to_double(); }
  bool flag(std::size_t i) const { return integer(i) != 0; }

  bool is_null(std::size_t i) const { return std::holds_alternative<std::monostate>(list_[i]); }

  // Null gives an undefined tensor or an empty optional.
  weft::Tensor optional_tensor(std::size_t i) const;
  std::optional<weft::Scalar> optional_number(std::size_t i) const;
  std::optional<std::int64_t> optional_integer(std::size_t i) const;
  std::optional<double> optional_real(std::size_t i) const;

  // Null gives an empty list.
  weft::Tensors tensors(std::size_t i) const;
  weft::Ints integers(std::size_t i) const;
  std::vector<double> reals(std::size_t i) const;

  /// The value that a word stands for.
  template <class T>
  T choice(std::size_t i, std::initializer_list<std::pair<std::string_view, T>> choices) const {
    const std::string& given = word(i);
    for (const auto& [name, value] : choices) {
      if (name == given) return value;
    }
    refuse(i, "a word that this op knows, and not '" + given + "'");
  }

 private:
  const std::string& word(std::size_t i) const;
  const std::vector<Item>& items(std::size_t i) const;
  [[noreturn]] static void refuse(std::size_t i, std::string_view expected);

  template <class T, class Variant>
  static const T& expect(const Variant& value, std::size_t i, std::string_view expected) {
    if (const T* found = std::get_if<T>(&value)) return *found;
    refuse(i, expected);
  }

  const std::vector<Argument>& list_;
  const std::vector<weft::Tensor>& values_;
};

}  // namespace replay
