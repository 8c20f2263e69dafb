// Python's numbers, except that integers have 64 bits. One that needs more is an error.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::models::jinja {

std::int64_t checked_sum(std::int64_t a, std::int64_t b);
std::int64_t checked_difference(std::int64_t a, std::int64_t b);
std::int64_t checked_product(std::int64_t a, std::int64_t b);
/// Toward zero.
std::int64_t truncated(double number);

/// Python's `int(text, base)`. With base 0, a prefix such as "0x" gives the base.
std::optional<std::int64_t> parse_integer(std::string_view text, std::int64_t base);
/// Python's `float(text)`.
std::optional<double> parse_real(std::string_view text);
/// Python's `repr`: the shortest digits that give the number back.
std::string real_as_text(double number);

}  // namespace weft::models::jinja
