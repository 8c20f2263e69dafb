#include "text/gguf/writing.h"

#include <algorithm>

#include <weft/threads.h>

#include "fail.h"
#include "text/gguf/reading.h"
#include "text/gguf/splitting.h"
#include "text/gguf/token_list.h"
#include "text/merges.h"
#include "text/scanners.h"
#include "text/settings.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

[[noreturn]] void refuse_for_gguf(const Json& value) {
  value.refuse_as_unsupported("a GGUF file cannot express it");
}

bool is_string_pattern(const Json& step, std::string_view text) {
  return step["pattern"]["String"].text("") == text;
}

/// The pattern at which a step before ByteLevel cuts words.
std::string pattern_of_step(const Json& step, bool is_only_cut) {
  const std::string type = step["type"].text();
  if (type == "Digits") return step["individual_digits"].flag(false) ? R"(\p{N})" : R"(\p{N}+)";
  if (type != "Split" || !step["pattern"]["Regex"]) refuse_for_gguf(step);
  std::string pattern = step["pattern"]["Regex"].text();
  const std::string behavior = step["behavior"].text("Isolated");
  // A known pattern that stands alone and ends so matches all of any text, so nothing is removed.
  const bool removes_nothing = is_only_cut && pattern.ends_with(R"(|\s+)") &&
                               behavior == "Removed" && step["invert"].flag(false);
  if (behavior != "Isolated" && !removes_nothing) refuse_for_gguf(step["behavior"]);
  return pattern;
}

class VocabularyWriter {
 public:
  VocabularyWriter(const Source& source, std::int64_t size, gguf::Metadata& metadata)
      : source_(source),
        files_(source),
        stages_(files_),
        model_(files_.file["model"]),
        parts_(read_tokenizer(files_)),
        size_(size),
        metadata_(metadata) {}

  void write() {
    if (!model_["merges"]) model_["type"].refuse_as_unsupported("it writes only BPE to GGUF files");
    for (const Json& feature :
         {model_["continuing_subword_prefix"], model_["end_of_word_suffix"]}) {
      if (!feature.text("").empty()) refuse_for_gguf(feature);
    }
    if (parts_.splits_special_tokens) refuse_for_gguf(files_.settings["split_special_tokens"]);
    merges_ = read_merges(model_, *parts_.vocabulary);
    const std::vector<Json> steps = steps_in(stages_.pre_tokenizer, "pretokenizers");
    is_byte_level_ = !steps.empty() && steps.back()["type"].text() == "ByteLevel";

    list_tokens();
    is_byte_level_ ? write_byte_level(steps) : write_sentence_piece(steps);
    write_roles();
    write_model_name();
    write_chat_templates();
    set("tokens", tokens_);
    std::vector<std::int32_t> numbers;
    numbers.reserve(types_.size());
    for (const TokenType type : types_) numbers.push_back(static_cast<std::int32_t>(type));
    set("token_type", std::move(numbers));
    // Otherwise, llama.cpp drops the spaces before punctuation when it decodes some vocabularies.
    set("clean_spaces", false);
    require_same_tokens();
  }

 private:
  void set(std::string_view key, gguf::Value value) {
    metadata_.insert_or_assign("tokenizer.ggml." + std::string(key), std::move(value));
  }

  [[noreturn]] void refuse(std::string_view fact) const {
    fail(ErrorKind::unsupported, "in the tokenizer of '{}', {}, which a GGUF file cannot express",
         source_.name(), fact);
  }

  void list_tokens() {
    const Vocabulary& vocabulary = *parts_.vocabulary;
    if (vocabulary.last_id() >= size_) {
      fail(ErrorKind::format,
           "the tokenizer of '{}' has the id {}, and the model has only {} tokens", source_.name(),
           vocabulary.last_id(), size_);
    }
    for (std::int64_t id = 0; id < size_; ++id) {
      const std::optional<std::string_view> token = vocabulary.token_of(id);
      const bool is_byte = token && !is_byte_level_ && byte_of_token(*token);
      tokens_.push_back(token ? std::string(*token) : fmt::format("[PAD{}]", id));
      types_.push_back(is_byte ? TokenType::byte : token ? TokenType::normal : TokenType::unused);
    }
    std::vector<bool> is_merged(size_);
    for (const ListedMerge& merge : merges_) is_merged[merge.merged] = true;
    for (const AddedToken& token : parts_.added) {
      if (token.id >= size_) continue;
      // llama.cpp looks for added tokens before it marks the spaces. Gemma's runs of marks stay
      // ordinary tokens, since it is merges that make them of spaces.
      const bool has_marks = !is_byte_level_ && !token.is_special &&
                             token.content.find(space_mark) != std::string::npos;
      if (has_marks && is_merged[token.id]) continue;
      tokens_[token.id] =
          has_marks ? Pattern::literal(space_mark).replace(token.content, " ") : token.content;
      types_[token.id] = !token.is_special                               ? TokenType::user_defined
                         : token.content == model_["unk_token"].text("") ? TokenType::unknown
                                                                         : TokenType::control;
    }
  }

  void write_byte_level(const std::vector<Json>& steps) {
    for (const Json& step : steps_in(stages_.normalizer, "normalizers")) {
      if (step["type"].text() != "NFC") refuse_for_gguf(step);
      set("normalizer.nfc", true);
    }
    const Json& bytes = steps.back();
    if (stages_.overrides.adds_prefix_space.value_or(bytes["add_prefix_space"].flag(true)))
      refuse("add_prefix_space is set for byte-level tokens");
    const bool has_regex = bytes["use_regex"].flag(true);
    Words patterns;
    for (const Json& step : std::span(steps).first(steps.size() - 1))
      patterns.push_back(pattern_of_step(step, steps.size() == 2 && !has_regex));
    if (has_regex) patterns.emplace_back(gpt2_pattern);
    const NamedSplitting* named = splitting_with(patterns, model_["ignore_merges"].flag(false));
    if (!named)
      stages_.pre_tokenizer.refuse_as_unsupported(
          "a GGUF file needs a name for it, and weft knows none");

    const MergeRule rule = merges_by_rank(merges_, RepeatedMerge::last_counts);
    Words lines;
    for (std::size_t rank = 0; rank < merges_.size(); ++rank) {
      const ListedMerge& merge = merges_[rank];
      // A byte-level word holds no space, so a merge that takes one never applies.
      if (rule(merge.left, merge.right).rank == rank &&
          tokens_[merge.merged].find(' ') == std::string::npos)
        lines.push_back(tokens_[merge.left] + ' ' + tokens_[merge.right]);
    }
    set("model", std::string("gpt2"));
    set("pre", std::string(named->names[0]));
    set("merges", std::move(lines));
  }

  void write_sentence_piece(const std::vector<Json>& steps) {
    bool marks_spaces = false;
    bool adds_space = false;
    for (const Json& step : steps_in(stages_.normalizer, "normalizers")) {
      const std::string type = step["type"].text();
      if (type == "Prepend" && step["prepend"].text() == space_mark && !adds_space) {
        adds_space = true;
      } else if (type == "Replace" && is_string_pattern(step, " ") &&
                 step["content"].text() == space_mark) {
        marks_spaces = true;
      } else {
        refuse_for_gguf(step);
      }
    }
    for (const Json& step : steps) {
      const std::string type = step["type"].text();
      // Gemma cuts at spaces, of which none is left by then.
      if (type == "Split" && marks_spaces && is_string_pattern(step, " ") &&
          !step["invert"].flag(false))
        continue;
      if (type != "Metaspace") refuse_for_gguf(step);
      const Metaspace space(step, stages_.overrides);
      if (space.mark != space_mark) refuse_for_gguf(step["replacement"]);
      if (step["split"].flag(true) && merges_across_words()) refuse_for_gguf(step);
      marks_spaces = true;
      if (adds_space || space.prepend == Metaspace::Prepend::never) continue;
      adds_space = true;
      set("metaspace.prepend_scheme",
          std::string(space.prepend == Metaspace::Prepend::first ? "first" : "always"));
    }
    if (!marks_spaces) refuse("spaces are neither byte-level nor marked as by SentencePiece");

    // A token's score is minus the rank of its first merge.
    std::vector<float> scores(size_, -static_cast<float>(merges_.size()));
    for (std::size_t rank = merges_.size(); rank-- > 0;)
      scores[merges_[rank].merged] = -static_cast<float>(rank);
    set("model", std::string("llama"));
    set("pre", std::string("default"));
    set("scores", std::move(scores));
    set("add_space_prefix", adds_space);
  }

  bool merges_across_words() const {
    return std::ranges::any_of(merges_, [&](const ListedMerge& merge) {
      return tokens_[merge.right].starts_with(space_mark);
    });
  }

  std::optional<std::int64_t> id_of(std::string_view token) const {
    const auto added = std::ranges::find(parts_.added, token, &AddedToken::content);
    const auto id = added == parts_.added.end() ? parts_.vocabulary->id_of(token) : added->id;
    return id && *id < size_ ? id : std::nullopt;
  }

  /// A config has one id, a list of them, or none.
  Tokens ids_in(const Json& value) const {
    Tokens ids;
    for (const Json& item : value.is_list() ? value.items() : std::vector{value}) {
      const std::int64_t id = item.integer(-1, max_token_id, -1);
      if (id >= 0 && id < size_) ids.push_back(id);
    }
    return ids;
  }

  void write_roles() {
    std::map<std::string, std::int64_t, std::less<>> ids;
    for (const auto& [role, token] : parts_.named_tokens) {
      if (const auto id = id_of(token)) ids.emplace(role, *id);
    }
    if (const auto id = model_["unk_token"] ? id_of(model_["unk_token"].text()) : std::nullopt)
      ids.emplace("unk_token", *id);

    const auto write_frame = [&](const std::string& role, const Tokens& added) {
      set("add_" + role, !added.empty());
      if (added.empty()) return;
      if (added.size() > 1 || added[0] >= size_ ||
          ids.emplace(role, added[0]).first->second != added[0])
        refuse("the post_processor adds other tokens than bos_token and eos_token");
    };
    const auto [before, after] = parts_.post_processor.margins();
    write_frame("bos_token", before);
    write_frame("eos_token", after);

    const Json config = Json::read_if(source_.find("config.json"));
    const Json generation = Json::read_if(source_.find("generation_config.json"));
    const auto given = [&](std::string_view key) {
      return ids_in(generation[key].or_else(config[key]));
    };
    for (const std::int64_t id : given("bos_token_id")) ids.emplace("bos_token", id);
    // The format has three roles for the tokens that end a generation.
    for (const std::int64_t id : given("eos_token_id")) {
      if (ids.emplace("eos_token", id).first->second == id ||
          is_known_end_of_turn(tokens_[id], types_[id]))
        continue;
      if (ids.emplace("eot_token", id).first->second != id &&
          ids.emplace("eom_token", id).first->second != id)
        refuse("more than three tokens end a generation");
    }
    for (const TokenRole& role : gguf_token_roles) {
      if (const auto found = ids.find(role.name); found != ids.end())
        set(role.key, static_cast<std::uint32_t>(found->second));
    }
  }

  void write_model_name() {
    // llama.cpp fails on a file that has Phi-3's name and lacks one of these.
    const std::array<std::string_view, 4> needed = {"<unk>", "<s>", "</s>", "<|endoftext|>"};
    const bool is_phi3 = std::ranges::any_of(parts_.added, &AddedToken::takes_space_after) &&
                         std::ranges::all_of(needed, [&](std::string_view token) {
                           return id_of(token).has_value();
                         });
    const auto found = metadata_.find("general.name");
    const auto* given =
        found == metadata_.end() ? nullptr : std::get_if<std::string>(&found->second);
    const std::string name = given ? made_valid(*given) : "";
    const std::string neutral = phi3_in_name().replace(name, "Phi 3");
    if (is_phi3 == (neutral != name)) return;
    metadata_["general.name"] = !is_phi3 ? neutral : name.empty() ? "Phi-3" : name + " (Phi-3)";
  }

  void write_chat_templates() {
    Words names;
    for (const auto& [name, text] : read_chat_templates(source_, files_.settings)) {
      const bool is_default = name == default_template;
      metadata_["tokenizer.chat_template" + (is_default ? "" : '.' + name)] = text;
      if (!is_default) names.push_back(name);
    }
    if (!names.empty()) metadata_["tokenizer.chat_templates"] = std::move(names);
  }

  /// Reads back what was written. Scores, and a `pre` that treats whole words otherwise, stand in
  /// for the merges only if the same tokens can be reached.
  void require_same_tokens() const {
    const TokenizerParts written = read_tokenizer(GgufSettings(
        std::make_shared<const gguf::Header>(gguf::Header{metadata_, {}}), source_.name()));
    for (const AddedToken& token : parts_.added) {
      const auto copy = std::ranges::lower_bound(written.added, token.id, {}, &AddedToken::id);
      if (copy == written.added.end() || copy->id != token.id) continue;
      if (token.is_single_word || token.takes_space_before ||
          token.takes_space_after != copy->takes_space_after)
        refuse(fmt::format("the token {:.200} has these single_word, lstrip and rstrip: {}, {}, {}",
                           json::quote(token.content), token.is_single_word,
                           token.takes_space_before, token.takes_space_after));
    }
    const auto is_reached = [&](const TokenizerParts& parts, std::int64_t id) {
      TokenBuffer buffer(SIZE_MAX, /*keeps_end=*/false);
      (*parts.subwords)(tokens_[id], buffer);
      return buffer.take().ids == Tokens{id};
    };
    parallel_for(size_, 1024, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t id = begin; id < end; ++id) {
        if (types_[id] != TokenType::normal || tokens_[id].empty()) continue;
        const bool is_wanted = is_reached(parts_, id);
        if (is_wanted != is_reached(written, id)) {
          refuse(fmt::format("the text {:.200} is {}", json::quote(tokens_[id]),
                             is_wanted ? "one token" : "not encoded as its own token"));
        }
      }
    });
  }

  const Source& source_;
  TokenizerFiles files_;
  StageSettings stages_;
  Json model_;
  TokenizerParts parts_;
  std::int64_t size_;
  gguf::Metadata& metadata_;

  bool is_byte_level_ = false;
  std::vector<ListedMerge> merges_;
  Words tokens_;
  std::vector<TokenType> types_;
};

}  // namespace

void add_gguf_vocabulary(gguf::Metadata& metadata, const Source& source,
                         std::int64_t vocabulary_size) {
  VocabularyWriter(source, vocabulary_size, metadata).write();
}

}  // namespace weft::models
