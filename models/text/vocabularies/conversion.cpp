#include "text/vocabularies/conversion.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <filesystem>
#include <unordered_set>

#include <weft/encoding.h>

#include "fail.h"
#include "reading/file.h"
#include "text/stages.h"
#include "text/unicode.h"
#include "text/vocabularies/sentence_piece.h"

namespace weft::models {
namespace {

using SentencePiece = SentencePieceModel::Piece;
using PieceKind = SentencePieceModel::Kind;

/// Without their ends, LF or CRLF.
std::vector<std::string_view> vocabulary_lines(std::string_view content, const std::string& file) {
  // A vocabulary may well start with `<s>`, which alone would be taken for HTML.
  const std::string_view impostor = impostor_in(content);
  if (!impostor.empty() && (impostor != "an HTML page" || content.find("</html>") != content.npos))
    fail(ErrorKind::format, "'{}' is {}", file, impostor);
  std::vector<std::string_view> lines;
  for (content = without_byte_order_mark(content); !content.empty();) {
    std::string_view line = content.substr(0, content.find('\n'));
    content.remove_prefix(std::min(line.size() + 1, content.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (valid_length(line) < line.size())
      fail(ErrorKind::format, "'{}': line {} is not UTF-8", file, lines.size() + 1);
    lines.push_back(line);
  }
  return lines;
}

Json described(const std::string& file, std::string_view stages, std::string_view model) {
  return Json::parse(fmt::format(R"({{{}, "model": {{{}}}}})", stages, model), file);
}

std::string in_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

/// Some classes number the pieces otherwise than their file does, or have more.
void adapt_pieces(std::vector<SentencePiece>& pieces, std::string_view family, const Json& settings,
                  const std::string& file) {
  const auto control = [](std::string text) {
    return SentencePiece{std::move(text), 0, PieceKind::control};
  };
  if (family == "XLMRoberta") {
    if (pieces.size() < 3 || pieces[0].kind != PieceKind::unknown)
      fail(ErrorKind::format, "'{}' should start with <unk>, <s> and </s>, as XLM-R's does", file);
    pieces.erase(pieces.begin(), pieces.begin() + 3);
    pieces.insert(pieces.begin(), {control("<s>"), control("<pad>"), control("</s>"),
                                   SentencePiece{"<unk>", 0, PieceKind::unknown}});
    pieces.push_back(control("<mask>"));
  } else if (family == "T5") {
    for (std::int64_t extra = settings["extra_ids"].integer(0, 100'000, 100); extra-- > 0;)
      pieces.push_back(control(fmt::format("<extra_id_{}>", extra)));
  }
}

/// SentencePiece merges any two neighbours that make a piece, and the highest score goes first. So
/// each cut of a piece into two others is a merge.
Words merges_of(const std::vector<SentencePiece>& pieces) {
  std::unordered_set<std::string_view> known;
  std::vector<const SentencePiece*> by_score;
  for (const SentencePiece& piece : pieces) {
    if (piece.kind == PieceKind::normal || piece.kind == PieceKind::user_defined)
      known.insert(piece.text);
    if (piece.kind == PieceKind::normal) by_score.push_back(&piece);
  }
  std::ranges::sort(by_score, {},
                    [](const SentencePiece* piece) { return std::pair(-piece->score, piece); });
  Words merges;
  for (const SentencePiece* piece : by_score) {
    const std::string_view text = piece->text;
    for (std::size_t cut = end_of_character(text, 0); cut < text.size();
         cut = end_of_character(text, cut)) {
      const std::string_view left = text.substr(0, cut), right = text.substr(cut);
      if (known.contains(left) && known.contains(right))
        merges.push_back(fmt::format("[{}, {}]", json::quote(left), json::quote(right)));
    }
  }
  return merges;
}

std::string subword_model_of(const SentencePieceModel& model, bool prefers_whole_words) {
  const bool is_unigram = model.algorithm == SentencePieceModel::Algorithm::unigram;
  Words entries;
  for (const SentencePiece& piece : model.pieces) {
    const std::string text = json::quote(piece.text);
    entries.push_back(is_unigram ? fmt::format("[{}, {}]", text, static_cast<double>(piece.score))
                                 : fmt::format("{}: {}", text, entries.size()));
  }
  const auto unknown = std::ranges::find(model.pieces, PieceKind::unknown, &SentencePiece::kind);
  if (is_unigram) {
    return fmt::format(R"("type": "Unigram", "byte_fallback": {}, "unk_id": {}, "vocab": [{}])",
                       model.falls_back_to_bytes, unknown - model.pieces.begin(),
                       fmt::join(entries, ","));
  }
  const Words merges = merges_of(model.pieces);
  return fmt::format(R"("type": "BPE", "byte_fallback": {}, "unk_token": {}, "fuse_unk": true,
                        "ignore_merges": {}, "vocab": {{{}}}, "merges": [{}])",
                     model.falls_back_to_bytes, json::quote(unknown->text), prefers_whole_words,
                     fmt::join(entries, ","), fmt::join(merges, ","));
}

/// A pattern for the user-defined pieces, of which the longest matches first. It is empty if there
/// are none.
std::string pattern_of_symbols(const std::vector<SentencePiece>& pieces) {
  std::vector<std::string_view> symbols;
  for (const SentencePiece& piece : pieces) {
    if (piece.kind == PieceKind::user_defined) symbols.emplace_back(piece.text);
  }
  std::ranges::sort(symbols, std::greater<>(), &std::string_view::size);
  std::string pattern;
  for (std::string_view symbol : symbols) {
    if (!pattern.empty()) pattern += '|';
    while (!symbol.empty())
      pattern += fmt::format("\\x{{{:x}}}", static_cast<std::uint32_t>(take_first(symbol)));
  }
  return pattern;
}

/// What SentencePiece itself does to a text after its character map.
void add_own_normalizers(const SentencePieceModel& model, Words& steps) {
  const auto replace = [&](std::string_view pattern, std::string_view content) {
    steps.push_back(
        fmt::format(R"({{"type": "Replace", "pattern": {}, "content": "{}"}})", pattern, content));
  };
  if (model.removes_extra_spaces) {
    replace(R"({"Regex": " {2,}"})", " ");
    replace(R"({"Regex": "\\A "})", "");
  }
  if (model.adds_space) steps.emplace_back(R"({"type": "Prepend", "prepend": "▁"})");
  replace(R"({"String": " "})", "▁");
  if (model.removes_extra_spaces) replace(R"({"Regex": "(?<!▁)▁++\\z"})", "");
}

/// The pre-tokenizer and the decoder of a file that stands alone. Each match of `symbols` is a
/// word.
std::string own_stages(const SentencePieceModel& model, const std::string& symbols) {
  Words cuts;
  if (!symbols.empty()) {
    cuts.push_back(
        fmt::format(R"({{"type": "Split", "pattern": {{"Regex": {}}}}})", json::quote(symbols)));
  }
  // Cutting before each mark changes no token unless a piece has one inside, and it gives words.
  const auto spans_words = [](const SentencePiece& piece) {
    return piece.text.find("▁", 1) != std::string::npos;
  };
  if (std::ranges::none_of(model.pieces, spans_words)) {
    cuts.emplace_back(
        R"({"type": "Split", "pattern": {"String": "▁"}, "behavior": "MergedWithNext"})");
  }
  return fmt::format(R"("pre_tokenizer": {{"type": "Sequence", "pretokenizers": [{}]}},
      "decoder": {{"type": "Sequence", "decoders": [
        {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
        {{"type": "ByteFallback"}}, {{"type": "Fuse"}},
        {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}})",
                     fmt::join(cuts, ","), model.adds_space ? 1 : 0);
}

}  // namespace

Json describe_word_list(std::string_view content, const std::string& file,
                        const TokenizerFamily& family, const Json& settings) {
  Words entries;
  for (const std::string_view line : vocabulary_lines(content, file)) {
    entries.push_back(
        fmt::format("{}: {}", json::quote(without_trailing_space(line)), entries.size()));
  }
  const Json unknown = settings["unk_token"];
  const std::string model =
      fmt::format(R"("type": "WordPiece", "unk_token": {}, "vocab": {{{}}})",
                  json::quote((unknown.is_object() ? unknown["content"] : unknown).text("[UNK]")),
                  fmt::join(entries, ","));
  return described(file, family.stages, model);
}

Json describe_merges(const Json& vocabulary, std::string_view content, const std::string& file,
                     const TokenizerFamily& family) {
  Words entries;
  vocabulary.for_each_member([&](const std::string& token, const Json& id) {
    entries.push_back(fmt::format("{}: {}", json::quote(token), id.integer(0, max_token_id)));
  });
  Words merges;
  for (const std::string_view line : vocabulary_lines(content, file)) {
    if (!line.empty() && !line.starts_with("#version")) merges.push_back(json::quote(line));
  }
  const std::string model = fmt::format(
      R"("type": "BPE", "end_of_word_suffix": "{}", "vocab": {{{}}}, "merges": [{}])",
      family.name() == "CLIP" ? "</w>" : "", fmt::join(entries, ","), fmt::join(merges, ","));
  return described(file, family.stages, model);
}

Json describe_sentence_piece(std::string_view content, const std::string& file,
                             const TokenizerFamily* family, const Json& settings) {
  SentencePieceModel model = SentencePieceModel::parse(content, file);
  if (family) adapt_pieces(model.pieces, family->name(), settings, file);

  // transformers looks for user-defined pieces before all else, as added tokens. SentencePiece does
  // so in the normalized text, where a Unigram finds them by their scores of 0.
  Words added;
  for (std::size_t id = 0; id < model.pieces.size(); ++id) {
    const SentencePiece& piece = model.pieces[id];
    const bool is_special = piece.kind == PieceKind::control || piece.kind == PieceKind::unknown;
    if (!is_special && !(family && piece.kind == PieceKind::user_defined)) continue;
    added.push_back(
        fmt::format(R"({{"id": {}, "content": {}, "special": {}, "normalized": false}})", id,
                    json::quote(piece.text), is_special));
  }
  const bool is_unigram = model.algorithm == SentencePieceModel::Algorithm::unigram;
  const std::string symbols = family || is_unigram ? "" : pattern_of_symbols(model.pieces);

  Words normalizers;
  if (!model.character_map.empty()) {
    normalizers.push_back(fmt::format(R"({{"type": "Precompiled", "precompiled_charsmap": "{}",
        "as_in_sentencepiece": {}}})",
                                      in_base64(model.character_map), !family));
  }
  if (!family) add_own_normalizers(model, normalizers);
  const std::string stages = fmt::format(
      R"("added_tokens": [{}], "normalizer": {{"type": "Sequence", "normalizers": [{}]}}, {})",
      fmt::join(added, ","), fmt::join(normalizers, ","),
      family ? family->stages : own_stages(model, symbols));
  return described(file, stages, subword_model_of(model, !symbols.empty()));
}

std::optional<Json> describe_vocabulary(const Source& source, const TokenizerFamily& family,
                                        const Json& settings) {
  const std::optional<std::string> path = source.find(std::string(family.file));
  if (!path) return {};
  if (family.format == VocabularyFormat::word_list)
    return describe_word_list(read_vocabulary_file(*path), *path, family, settings);
  if (family.format == VocabularyFormat::sentence_piece)
    return describe_sentence_piece(read_vocabulary_file(*path), *path, &family, settings);
  const std::string merges = source.path("merges.txt");
  return describe_merges(Json::read(*path), read_vocabulary_file(merges), merges, family);
}

std::optional<std::string> find_sentence_piece_file(const Source& source) {
  for (const char* name : {"tokenizer.model", "spiece.model", "sentencepiece.bpe.model"}) {
    if (std::optional<std::string> path = source.find(name)) return path;
  }
  Words paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(source.name(), ignored)) {
    if (entry.path().extension() == ".model") paths.push_back(entry.path());
  }
  return paths.size() == 1 ? std::optional(paths[0]) : std::nullopt;
}

std::string read_vocabulary_file(const std::string& path) {
  constexpr std::uintmax_t max_bytes = 100'000'000;
  return read_file(path, max_bytes);
}

}  // namespace weft::models
