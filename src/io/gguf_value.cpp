#include <weft/io/gguf.h>
#include <weft/json.h>

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace weft::gguf {
namespace {

template <class Number>
std::string describe_item(Number number) {
  return fmt::format("{}", number);
}

std::string describe_item(const std::string& text) { return json::quote(text); }

template <class Item>
std::string describe_item(const std::vector<Item>& list) {
  constexpr std::size_t most_shown = 8;
  std::string text = "[";
  for (std::size_t i = 0; i < std::min(list.size(), most_shown); ++i)
    text.append(i > 0 ? ", " : "").append(describe_item(static_cast<Item>(list[i])));
  return list.size() > most_shown ? fmt::format("{}, ...] ({} items)", text, list.size())
                                  : text + ']';
}

}  // namespace

std::string describe(const Value& value) {
  return std::visit([](const auto& content) { return describe_item(content); }, value);
}

std::optional<std::int64_t> integer_in(const Value& value) {
  return std::visit(
      []<class Content>(const Content& content) -> std::optional<std::int64_t> {
        if constexpr (std::is_integral_v<Content> && !std::is_same_v<Content, bool>) {
          if (std::in_range<std::int64_t>(content)) return static_cast<std::int64_t>(content);
        }
        return {};
      },
      value);
}

}  // namespace weft::gguf
