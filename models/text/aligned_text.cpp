#include "text/aligned_text.h"

#include "text/unicode.h"

namespace weft::models {

std::vector<Origin> origins_of(std::string_view text) {
  std::vector<Origin> origins(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = end_of_character(text, at);
    const Origin origin = {static_cast<std::uint32_t>(at), static_cast<std::uint32_t>(end)};
    while (at < end) origins[at++] = origin;
  }
  return origins;
}

AlignedText prefixed(std::string_view prefix, AlignedView source) {
  AlignedText result = {std::string(prefix)};
  result.derive_from(source, 0);
  result.append(source);
  return result;
}

AlignedText aligned_to(AlignedView source, std::string text, const Replaced& replaced) {
  AlignedText result = {std::move(text)};
  if (!source.origins) return result;
  result.origins.reserve(result.text.size());
  std::size_t used = 0;  // Bytes of the source.
  for (const std::uint32_t count : replaced) {
    const bool is_inserted = count == 0 || used == source.text.size();
    const Origin origin = source.origins[is_inserted && used > 0 ? used - 1 : used];
    result.origins.resize(end_of_character(result.text, result.origins.size()), origin);
    for (std::uint32_t i = 0; i < count && used < source.text.size(); ++i)
      used = end_of_character(source.text, used);
  }
  return result;
}

}  // namespace weft::models
