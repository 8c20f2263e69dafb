#include "text/families.h"

#include <fmt/format.h>

#include <algorithm>

#include <weft/json.h>

#include "text/scanners.h"

namespace weft::models {
namespace {

constexpr std::string_view word_piece_stages = R"("normalizer": {"type": "BertNormalizer"},
    "pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": {"type": "WordPiece"})";

constexpr std::string_view byte_level_stages = R"("decoder": {"type": "ByteLevel"},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false})";

constexpr std::string_view unigram_stages = R"("decoder": {"type": "Metaspace", "replacement": "▁"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"},
      {"type": "Metaspace", "replacement": "▁"}]})";

constexpr std::string_view clip_stages = R"("decoder": {"type": "ByteLevel"},
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"},
      {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "}, {"type": "Lowercase"}]},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Removed", "invert": true, "pattern": {"Regex":
        "'s|'t|'re|'ve|'m|'ll|'d|[\\p{L}]+|[\\p{N}]|[^\\s\\p{L}\\p{N}]+"}},
      {"type": "ByteLevel", "add_prefix_space": false}]})";

std::string qwen2_stages() {
  return fmt::format(R"("normalizer": {{"type": "NFC"}}, "decoder": {{"type": "ByteLevel"}},
      "pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
        {{"type": "Split", "pattern": {{"Regex": {}}}}},
        {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}}]}})",
                     json::quote(llama3_pattern(R"(\p{N})")));
}

std::string byte_fallback_stages(bool adds_space) {
  return fmt::format(R"("pre_tokenizer":
        {{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "{}", "split": false}},
      "decoder": {{"type": "Sequence", "decoders": [
        {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
        {{"type": "ByteFallback"}}, {{"type": "Fuse"}},
        {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}})",
                     adds_space ? "first" : "never", adds_space ? 1 : 0);
}

constexpr std::string_view roberta_tokens = R"({"bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "<unk>", "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>",
    "mask_token": "<mask>"})";
constexpr std::string_view gpt2_tokens = R"({"bos_token": "<|endoftext|>",
    "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"})";
constexpr std::string_view roberta_single = "cls_token $A sep_token";
constexpr std::string_view roberta_pair = "cls_token $A sep_token sep_token $B sep_token";

std::vector<TokenizerFamily> make_tokenizer_families() {
  using enum VocabularyFormat;
  std::vector<TokenizerFamily> all;
  const auto add = [&](std::vector<std::string_view> classes, std::vector<std::string_view> types,
                       std::string_view tokens, VocabularyFormat format, std::string_view file,
                       std::string_view stages) -> TokenizerFamily& {
    all.push_back(
        {std::move(classes), std::move(types), tokens, format, file, std::string(stages)});
    return all.back();
  };
  const auto frame = [&](std::string_view single, std::string_view pair) {
    all.back().single = single;
    all.back().pair = pair;
  };

  add({"Bert", "DistilBert", "Electra", "MobileBert"}, {"bert", "distilbert", "electra"},
      R"({"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]",
          "mask_token": "[MASK]"})",
      word_list, "vocab.txt", word_piece_stages);
  frame(roberta_single, "cls_token $A sep_token $B:1 sep_token:1");

  add({"MPNet"}, {"mpnet"},
      R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]", "sep_token": "</s>",
          "pad_token": "<pad>", "cls_token": "<s>",
          "mask_token": {"content": "<mask>", "lstrip": true}})",
      word_list, "vocab.txt", word_piece_stages)
      .trims_offsets = true;
  frame(roberta_single, roberta_pair);

  add({"Roberta", "Bart"}, {"roberta", "bart"}, roberta_tokens, merges, "vocab.json",
      byte_level_stages)
      .trims_offsets = true;
  frame(roberta_single, roberta_pair);

  add({"XLMRoberta"}, {"xlm-roberta"}, roberta_tokens, sentence_piece, "sentencepiece.bpe.model",
      unigram_stages);
  frame("bos_token $A eos_token", "bos_token $A eos_token eos_token $B eos_token");

  add({"T5"}, {"t5", "mt5"}, R"({"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"})",
      sentence_piece, "spiece.model", unigram_stages);
  frame("$A eos_token", "$A eos_token $B eos_token");

  add({"CLIP"}, {"clip"},
      R"({"bos_token": "<|startoftext|>", "eos_token": "<|endoftext|>",
          "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})",
      merges, "vocab.json", clip_stages);
  frame("bos_token $A eos_token", "bos_token $A eos_token eos_token $B eos_token");

  add({"Whisper"}, {"whisper"}, gpt2_tokens, merges, "vocab.json", byte_level_stages);
  frame("<|startoftranscript|> <|notimestamps|> $A eos_token",
        "<|startoftranscript|> <|notimestamps|> $A $B:1 eos_token:1");

  add({"GPT2"}, {"gpt2"}, gpt2_tokens, merges, "vocab.json", byte_level_stages);
  add({"GPTNeoX"}, {},
      R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
          "unk_token": "<|endoftext|>", "pad_token": "<|padding|>"})",
      merges, "vocab.json",
      fmt::format(R"("normalizer": {{"type": "NFC"}}, {})", byte_level_stages));
  add({"Qwen2"}, {"qwen2", "qwen3", "qwen3_moe"},
      R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
          "pad_token": "<|endoftext|>"})",
      merges, "vocab.json", qwen2_stages());

  add({"Llama", "CodeLlama"}, {"llama", "mistral", "phi3"},
      R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"})", sentence_piece,
      "tokenizer.model", byte_fallback_stages(true));
  all.back().adds_bos = all.back().pads_left = true;

  add({"Gemma"}, {"gemma", "gemma2", "gemma3", "gemma3_text"},
      R"({"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>",
          "mask_token": "<mask>"})",
      sentence_piece, "tokenizer.model", byte_fallback_stages(false));
  all.back().adds_bos = all.back().pads_left = true;
  return all;
}

}  // namespace

const TokenizerFamily* tokenizer_family(std::string_view named, std::string_view model_type) {
  static const std::vector<TokenizerFamily> families = make_tokenizer_families();
  const bool goes_by_type = named.empty() || model_type == "qwen2";
  const auto found = std::ranges::find_if(families, [&](const TokenizerFamily& family) {
    return goes_by_type ? std::ranges::count(family.model_types, model_type) > 0
                        : std::ranges::count(family.classes, named) > 0;
  });
  return found == families.end() ? nullptr : &*found;
}

}  // namespace weft::models
