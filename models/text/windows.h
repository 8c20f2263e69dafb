// Which of their tokens a text or a pair keeps under `EncodeOptions::max_length`.

#pragma once

#include <array>
#include <vector>

#include <weft/models/tokenizer.h>

namespace weft::models {

/// The tokens [begin, end) of the first text, and those of the second.
using TokenWindow = std::array<std::pair<std::size_t, std::size_t>, 2>;

/// `lengths` count the texts' tokens, and a single text has a second one of 0. Together they may
/// keep `room`. There is one window, unless the options have a stride.
std::vector<TokenWindow> token_windows(std::array<std::size_t, 2> lengths, std::size_t room,
                                       const EncodeOptions& options, bool keeps_end);

}  // namespace weft::models
