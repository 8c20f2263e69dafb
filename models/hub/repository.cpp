#include "hub/repository.h"

#include <algorithm>
#include <filesystem>

#include <weft/models/json.h>
#include "fail.h"
#include "hub/environment.h"

namespace weft::models::hub {
namespace {

// Each file that a loader can do without must be in one of these lists.

constexpr std::array<const char*, 6> tokenizer_settings = {
    "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",   "chat_template.json",      "additional_chat_templates/tool_use.jinja"};
/// A tokenizer has one of these.
constexpr std::array<const char*, 6> vocabularies = {"tokenizer.json", "vocab.txt",
                                                     "vocab.json",     "tokenizer.model",
                                                     "spiece.model",   "sentencepiece.bpe.model"};
constexpr std::array<const char*, 2> model_settings = {"generation_config.json", "modules.json"};
/// These count only beside a modules.json.
constexpr std::array<const char*, 2> sentence_settings = {"sentence_bert_config.json",
                                                          "config_sentence_transformers.json"};

[[noreturn]] void fail_to_use_cache(const std::filesystem::filesystem_error& error) {
  fail(ErrorKind::io, "cannot use the cache of models at '{}': {}", error.path1().string(),
       error.code().message());
}

}  // namespace

std::set<std::string> shards_of(const std::string& path) {
  std::set<std::string> shards;
  if (!path.ends_with(".index.json")) return shards;
  Json::read(path)["weight_map"].for_each_member(
      [&](const std::string&, const Json& shard) { shards.insert(shard.text()); });
  return shards;
}

bool is_model_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  return is_plain(name.substr(0, slash)) && is_plain(name.substr(slash + 1)) &&
         name.find("--") == std::string_view::npos && name.find("..") == std::string_view::npos;
}

Repository::Repository(const std::string& name, const SourceOptions& options)
    : name_(name), revision_(options.revision), cache_(name, revision_), client_(name, options) {}

std::optional<std::string> Repository::find(const std::string& file, Lookup lookup) const {
  try {
    if (lookup == Lookup::cache_only || cache_.find(file) || cache_.is_known_absent(file))
      return cache_.find(file);
    const bool exists = cache_.is_known_present(file);
    if (!is_offline()) {
      fetch(file, exists ? Lookup::required : lookup);
    } else if (exists) {
      fail(ErrorKind::io,
           "'{}' has a file {} whose content is not in the cache '{}', and HF_HUB_OFFLINE is set",
           name_, file, cache_folder());
    }
    return cache_.find(file);
  } catch (const std::filesystem::filesystem_error& error) {
    fail_to_use_cache(error);
  }
}

std::vector<std::string> Repository::gguf_files(Lookup lookup) const {
  try {
    if (std::optional<std::vector<std::string>> noted = cache_.gguf_list())
      return std::move(*noted);
    if (lookup != Lookup::cache_only && !is_offline()) {
      const GgufList answer = list(lookup == Lookup::required);
      if (answer.failure.empty()) {
        cache_.note(answer);
        return answer.files;
      }
      if (lookup == Lookup::required) throw Error(ErrorKind::io, answer.failure);
    }
    return cache_.cached_gguf_files();
  } catch (const std::filesystem::filesystem_error& error) {
    fail_to_use_cache(error);
  }
}

bool Repository::has_weights() const {
  const auto is_cached = [&](const std::string& file) { return cache_.find(file).has_value(); };
  return std::ranges::any_of(weight_files, [&](const char* file) {
    const std::optional<std::string> path = cache_.find(file);
    return path && std::ranges::all_of(shards_of(*path), is_cached);
  });
}

void Repository::fetch(const std::string& file, Lookup lookup) const {
  const auto is_among = [&](const auto& files) { return std::ranges::count(files, file) > 0; };
  const auto is_cached = [&](const char* each) { return cache_.find(each).has_value(); };
  const bool is_of_tokenizer = is_among(tokenizer_settings) || is_among(vocabularies);
  // What is cached whole starts without waiting for a Hub that fails.
  const bool is_usable =
      lookup == Lookup::optional &&
      (is_of_tokenizer ? std::ranges::any_of(vocabularies, is_cached) : has_weights());
  // The settings of what is still to be downloaded must not be guessed: that download may succeed.
  const bool is_setting =
      is_of_tokenizer || is_among(model_settings) || is_among(sentence_settings);
  const bool may_go_without =
      is_usable || (lookup == Lookup::optional && !is_setting && cache_.has_snapshot());

  while (true) {
    const Metadata metadata = ask(file, !is_usable);
    if (!metadata.failure.empty() && !may_go_without) throw Error(ErrorKind::io, metadata.failure);
    if (!metadata.failure.empty() || metadata.commit.empty()) return;
    if (metadata.state == Metadata::State::present) fetch_optional_files_for(file);
    if (cache_.add(metadata, client_)) return;
  }
}

void Repository::fetch_optional_files_for(const std::string& file) const {
  const auto fetch_all = [&](const auto& files) {
    for (const char* each : files) find(each, Lookup::required);
  };
  const bool is_weights = file.ends_with(".safetensors") || file.ends_with(".bin");
  const bool is_vocabulary = std::ranges::count(vocabularies, file) > 0;
  if (is_weights || is_vocabulary) fetch_all(tokenizer_settings);
  if (is_vocabulary) find("config.json", Lookup::required);  // For its model_type.
  if (is_weights) fetch_all(model_settings);
  if (is_weights && cache_.find("modules.json")) fetch_all(sentence_settings);
}

Metadata Repository::ask(const std::string& file, bool is_patient) const {
  const std::string known = cache_.commit();
  const auto is_of_another_commit = [&](const Metadata& metadata) {
    return !known.empty() && (metadata.state == Metadata::State::no_revision ||
                              (!metadata.commit.empty() && metadata.commit != known));
  };
  Metadata metadata = client_.ask(revision_, file, is_patient);
  if (revision_ != known && is_of_another_commit(metadata))
    metadata = client_.ask(known, file, is_patient);
  if (is_of_another_commit(metadata)) {
    metadata.state = Metadata::State::no_revision;
    metadata.failure = describe_lost_commit();
  }
  return metadata;
}

GgufList Repository::list(bool is_patient) const {
  const std::string known = cache_.commit();
  const auto is_of_another_commit = [&](const GgufList& answer) {
    return !known.empty() &&
           (answer.is_unknown_revision || (!answer.commit.empty() && answer.commit != known));
  };
  GgufList answer = client_.list(revision_, is_patient);
  if (revision_ == known) return answer;
  if (is_of_another_commit(answer)) answer = client_.list(known, is_patient);
  if (is_of_another_commit(answer)) answer.failure = describe_lost_commit();
  return answer;
}

std::string Repository::describe_lost_commit() const {
  return fmt::format("{} no longer has the cached version of '{}'; delete '{}' to get the new one",
                     endpoint(), name_, cache_.folder().string());
}

}  // namespace weft::models::hub
