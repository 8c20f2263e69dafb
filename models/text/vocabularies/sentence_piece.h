// The .model files of SentencePiece.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

/// The fields of SentencePiece's ModelProto that matter to encoding, with its defaults.
struct SentencePieceModel {
  enum class Algorithm : std::uint8_t { unigram = 1, byte_pairs = 2 };
  enum class Kind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

  struct Piece {
    std::string text;
    float score = 0;
    Kind kind = Kind::normal;
  };

  /// `file` is the name that errors give. The result has exactly one unknown piece.
  static SentencePieceModel parse(std::string_view bytes, const std::string& file);

  std::vector<Piece> pieces;
  Algorithm algorithm = Algorithm::unigram;
  std::string character_map;  ///< The normalizer's rules, as `Precompiled` has them, or empty.
  bool falls_back_to_bytes = false;
  bool adds_space = true;
  bool removes_extra_spaces = true;
};

}  // namespace weft::models
