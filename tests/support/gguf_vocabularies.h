// Small vocabularies as GGUF metadata, made up so that their encodings can be worked out by hand.

#pragma once

#include <weft/io/gguf.h>

namespace weft::test {

struct GgufVocabulary {
  static constexpr std::int32_t normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5,
                                byte = 6;

  GgufVocabulary& set(const std::string& key, gguf::Value value) {
    settings["tokenizer.ggml." + key] = std::move(value);
    return *this;
  }
  /// Scores fall from one token to the next, unless `is_tied`.
  GgufVocabulary& add(const std::vector<std::string>& more, std::int32_t type = normal,
                      bool is_tied = false) {
    const std::size_t first = tokens.size();
    for (const std::string& token : more) {
      scores.push_back(-static_cast<float>(is_tied ? first : tokens.size()));
      tokens.push_back(token);
      types.push_back(type);
    }
    return *this;
  }
  gguf::Metadata metadata() const {
    gguf::Metadata all = settings;
    all.insert({{"tokenizer.ggml.tokens", tokens},
                {"tokenizer.ggml.token_type", types},
                {"tokenizer.ggml.scores", scores}});
    return all;
  }

  gguf::Metadata settings;
  std::vector<std::string> tokens;
  std::vector<std::int32_t> types;
  std::vector<float> scores;
};

/// "Ġ" is a space, "Ċ" a newline, and "Ã©" the two bytes of "é".
inline GgufVocabulary byte_level_vocabulary(const std::string& pre = "gpt-2") {
  GgufVocabulary made;
  made.add({"<s>", "<|im_end|>"}, made.control).add({"<think>", "ü"}, made.user_defined);
  made.add({"a", "b", "s", "A", "1", "2", "<", ">", "Ġ", "Ċ", "Ã", "©"});
  made.add({"ab", "Ġab", "12", "1212", "Ġ1", "bA", "Ã©", "bbb", "<s"}).add({"[PAD]"}, made.unused);
  made.set("model", std::string("gpt2")).set("pre", pre).set("bos_token_id", 0U);
  return made.set("merges", std::vector<std::string>{"b A", "a b", "Ġ ab", "1 2", "12 12", "Ġ 1",
                                                     "Ã ©", "< s", "<s >"});
}

inline GgufVocabulary sentence_piece_vocabulary() {
  GgufVocabulary made;
  made.add({"<unk>"}, made.unknown).add({"<s>", "</s>"}, made.control);
  made.add({"<0x0A>", "<0xC3>", "<0xA9>"}, made.byte).add({"<think>"}, made.user_defined);
  made.add({"bc", "ab", "▁a", "▁ab", "<s", "织布"}).add({"▁▁", "▁▁▁"}, made.normal, true);
  made.add({"▁", "a", "b", "c", "s", "<", ">"});
  return made.set("model", std::string("llama"));
}

inline GgufVocabulary gemma4_vocabulary() {
  GgufVocabulary made;
  made.add({"<bos>", "<turn|>"}, made.control).add({"<0xC3>", "<0xA9>"}, made.byte);
  made.add({"▁", "a", "b", "\n", "▁a", "ab", "b▁a", "\n\n", "\n\n\n", "a\n"});
  made.set("model", std::string("gemma4")).set("bos_token_id", 0U).set("add_bos_token", false);
  return made.set("merges", std::vector<std::string>{"a \n", "▁ a", "b ▁a", "a b", "\n \n"});
}

}  // namespace weft::test
