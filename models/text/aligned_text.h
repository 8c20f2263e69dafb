// Text that remembers where in the user's text each of its bytes comes from. That is how a token
// gets its offsets after normalizers and pre-tokenizers have rewritten the text.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

/// The bytes [begin, end) of the user's text. They are whole characters.
struct Origin {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

struct AlignedView {
  std::string_view text;
  /// One for each byte, or null if nobody wants offsets.
  const Origin* origins = nullptr;

  /// `inner` is a view into `text`.
  AlignedView part(std::string_view inner) const {
    return {inner, origins ? origins + (inner.data() - text.data()) : nullptr};
  }
};

struct AlignedText {
  std::string text;
  std::vector<Origin> origins = {};  ///< Empty if nobody wants offsets.

  static AlignedText copy_of(AlignedView source) {
    AlignedText copy;
    copy.append(source);
    return copy;
  }

  AlignedView view() const { return {text, origins.empty() ? nullptr : origins.data()}; }

  void append(AlignedView part) {
    text += part.text;
    if (part.origins) origins.insert(origins.end(), part.origins, part.origins + part.text.size());
  }

  /// The bytes that have no origin yet get that of the byte at `offset` in `source`.
  void derive_from(AlignedView source, std::size_t offset) {
    if (source.origins) origins.resize(text.size(), source.origins[offset]);
  }
};

/// Each character is its own origin. The text has fewer than 2^32 bytes.
std::vector<Origin> origins_of(std::string_view text);

/// The prefix comes from the first character of `source`, which is not empty.
AlignedText prefixed(std::string_view prefix, AlignedView source);

/// How many characters of the old text each character of a rewritten one takes the place of. With
/// 0 it is an insertion.
using Replaced = std::vector<std::uint32_t>;

/// A character of `text` comes from the first one that it replaces, and an inserted one from the
/// last one that was replaced before it. This is how Hugging Face's library aligns them.
AlignedText aligned_to(AlignedView source, std::string text, const Replaced& replaced);

}  // namespace weft::models
