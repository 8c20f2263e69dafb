#include "text/gguf/token_list.h"

#include <fmt/format.h>

#include <algorithm>

namespace weft::models {
namespace {

std::vector<TokenType> read_token_types(const GgufSettings& list, std::size_t count) {
  std::vector<TokenType> types(count, TokenType::normal);
  if (!list) return types;
  const std::vector<std::int64_t> numbers = list.integers(0, static_cast<int>(TokenType::byte));
  if (numbers.size() != count)
    list.refuse(fmt::format("which has {} items for {} tokens", numbers.size(), count));
  for (std::size_t id = 0; id < count; ++id) types[id] = static_cast<TokenType>(numbers[id]);
  return types;
}

/// Files in use have -1 for a token that the model lacks, and give a padding token an id past the
/// vocabulary. So only a role that generation depends on must have an id within it.
std::optional<std::int64_t> read_role_id(const GgufSettings& value, const TokenRole& role,
                                         std::int64_t count) {
  const std::int64_t id = value.integer(-1, UINT32_MAX, -1);
  if (id == -1 || id == UINT32_MAX) return {};
  if (id < count) return id;
  if (role.ends_generation || role.name == "bos_token")
    value.refuse(fmt::format("and there are only {} tokens", count));
  return {};
}

}  // namespace

bool is_known_end_of_turn(std::string_view token, TokenType type) {
  static constexpr std::array<std::string_view, 16> known = {"<|endoftext|>",
                                                             "<|end_of_text|>",
                                                             "<|im_end|>",
                                                             "<|end|>",
                                                             "<|eot|>",
                                                             "<|eot_id|>",
                                                             "<|eom_id|>",
                                                             "<end_of_turn>",
                                                             "<end_of_utterance>",
                                                             "<eos>",
                                                             "<turn|>",
                                                             "<|tool_response>",
                                                             "<EOT>",
                                                             "[EOT]",
                                                             "[EOS]",
                                                             "<｜end▁of▁sentence｜>"};
  if (!token.starts_with('<') && !token.starts_with('[')) return false;
  // To Qwen and Gemma, this one is an HTML tag.
  if (token == "</s>") return type == TokenType::control;
  return std::ranges::count(known, token) > 0;
}

GgufTokenList::GgufTokenList(const GgufSettings& metadata)
    : texts(metadata["tokenizer.ggml.tokens"].texts()) {
  const GgufSettings settings = metadata["tokenizer.ggml"];
  const std::int64_t count = std::ssize(texts);
  types = read_token_types(settings["token_type"], texts.size());

  if (settings["model"].text("") == "llama") {
    // SentencePiece's first tokens have these roles by default.
    constexpr std::array<std::string_view, 3> first = {"unk_token", "bos_token", "eos_token"};
    for (std::int64_t id = 0; id < std::min<std::int64_t>(count, first.size()); ++id) {
      if (!settings["token_type"] || types[id] == TokenType::control ||
          types[id] == TokenType::unknown)
        ids_by_role[first[id]] = id;
    }
  }
  for (const TokenRole& role : gguf_token_roles) {
    if (const auto given = read_role_id(settings[role.key], role, count))
      ids_by_role[role.name] = *given;
    const std::optional<std::int64_t> id = id_for(role.name);
    if (!id) continue;
    if (types[*id] == TokenType::user_defined) types[*id] = TokenType::control;
    if (role.ends_generation) stops.push_back(*id);
  }
  for (std::int64_t id = 0; id < count; ++id) {
    // Some converters mark these as ordinary, so that a template's would be cut into pieces, or as
    // user-defined, so that one in a message would start a turn.
    if (texts[id] == "<start_of_turn>" || texts[id] == "<|im_start|>")
      types[id] = TokenType::control;
    if (!is_known_end_of_turn(texts[id], types[id])) continue;
    types[id] = TokenType::control;
    stops.push_back(id);
  }
  std::ranges::sort(stops);
  stops.erase(std::unique(stops.begin(), stops.end()), stops.end());
}

std::optional<std::int64_t> GgufTokenList::id_for(std::string_view role) const {
  const auto found = ids_by_role.find(role);
  return found == ids_by_role.end() ? std::nullopt : std::optional(found->second);
}

GenerationTokens read_generation_tokens(const GgufSettings& metadata) {
  const GgufTokenList list(metadata);
  return {list.id_for("bos_token"), list.stops};
}

}  // namespace weft::models
