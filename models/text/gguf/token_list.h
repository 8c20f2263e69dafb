// The tokens of a GGUF file, with their types and roles.

#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include <weft/models/tokenizer.h>

#include "reading/gguf_settings.h"

namespace weft::models {

/// With the numbers that tokenizer.ggml.token_type has for them.
enum class TokenType : std::uint8_t {
  undefined,
  normal,
  unknown,
  control,
  user_defined,
  unused,
  byte
};

struct TokenRole {
  std::string_view name;  ///< As in tokenizer_config.json.
  std::string_view key;   ///< Of its id, after "tokenizer.ggml.".
  bool ends_generation = false;
};

inline constexpr std::array<TokenRole, 9> gguf_token_roles = {{
    {"bos_token", "bos_token_id"},
    {"eos_token", "eos_token_id", true},
    {"eot_token", "eot_token_id", true},
    {"eom_token", "eom_token_id", true},
    {"unk_token", "unknown_token_id"},
    {"sep_token", "seperator_token_id"},  // The format spells it so.
    {"pad_token", "padding_token_id"},
    {"cls_token", "cls_token_id"},
    {"mask_token", "mask_token_id"},
}};

/// Whether a token with this text ends a generation even if the file gives it no such role.
bool is_known_end_of_turn(std::string_view token, TokenType type);

/// It refers to the header that it was read from.
struct GgufTokenList {
  /// `metadata` is the whole file's.
  explicit GgufTokenList(const GgufSettings& metadata);

  std::optional<std::int64_t> id_for(std::string_view role) const;

  const std::vector<std::string>& texts;
  /// Tokens that start or end a turn are control tokens here, whatever the file says.
  std::vector<TokenType> types;
  std::map<std::string_view, std::int64_t> ids_by_role;
  Tokens stops;  ///< Sorted.
};

struct GenerationTokens {
  std::optional<std::int64_t> start;
  Tokens stops;  ///< Each ends a generation. They are sorted.
};

/// From the whole file's metadata. It builds no tokenizer.
GenerationTokens read_generation_tokens(const GgufSettings& metadata);

}  // namespace weft::models
