#include "text/settings.h"

#include <charconv>

namespace weft::models {

void require_agreement(const Json& settings, const Json& file) {
  settings.require_off({"split_special_tokens"});
  const auto require_same = [&](const char* key, bool in_file) {
    if (settings[key].flag(in_file) != in_file) {
      settings[key].refuse_as_unsupported("tokenizer.json says the opposite, so make them agree");
    }
  };
  if (const Json stage = file["normalizer"]; stage["type"].text("") == "BertNormalizer") {
    const bool lowers = stage["lowercase"].flag(true);
    require_same("do_lower_case", lowers);
    require_same("strip_accents", stage["strip_accents"].flag(lowers));
    require_same("tokenize_chinese_chars", stage["handle_chinese_chars"].flag(true));
  }
  if (const Json stage = file["pre_tokenizer"]; stage["type"].text("") == "ByteLevel") {
    require_same("add_prefix_space", stage["add_prefix_space"].flag(true));
  }
}

std::vector<AddedToken> tokens_named_in(const Json& settings) {
  std::vector<AddedToken> tokens;
  if (const Json numbered = settings["added_tokens_decoder"]) {
    numbered.for_each_member([&](const std::string& key, const Json& description) {
      std::int32_t id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      tokens.emplace_back(description, std::max(id, -1));
    });
  }
  for (const std::string role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"}) {
    if (const Json named = settings[role + "_token"];
        named && !(named.is_text() && named.text().empty()))
      tokens.emplace_back(named, -1).is_special = true;
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    if (!settings[key].is_list()) continue;
    for (const Json& named : settings[key].items()) tokens.emplace_back(named, -1);
  }
  return tokens;
}

}  // namespace weft::models
