#include <weft/io/files.h>
#include <weft/models/source.h>
#include <weft/os.h>

#include <filesystem>
#include <mutex>

#include "fail.h"
#include "hub/environment.h"
#include "hub/gguf_choice.h"
#include "hub/repository.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;

/// Names come from downloaded files too, and none may lead out of the model's folder.
void require_inside(const std::string& path, std::string_view what) {
  const std::string padded = '/' + path + '/';
  if (padded.starts_with("//") || padded.find("/../") != std::string::npos ||
      path.find('\0') != std::string::npos) {
    fail(ErrorKind::argument, "'{:.200}' cannot be the name of a model's {}", path, what);
  }
}

std::vector<std::string> gguf_files_of(const std::string& model, bool is_folder,
                                       const SourceOptions& options, hub::Lookup lookup) {
  // Split files often have a subfolder for each format.
  return is_folder ? hub::gguf_files_in(model, 1)
                   : hub::Repository(model, options).gguf_files(lookup);
}

/// For the message that a model lacks a file.
std::string advice_on_gguf(const std::string& model, bool is_folder, const SourceOptions& options) {
  const std::string tags =
      hub::gguf_tags_of(gguf_files_of(model, is_folder, options, hub::Lookup::optional));
  if (tags.empty()) return "";
  return fmt::format("; to choose one of its GGUF files, write '{}:TAG' with one of {}", model,
                     tags);
}

[[noreturn]] void fail_without(const std::string& model, bool is_folder, std::string_view file,
                               std::string hint = {}) {
  if (!is_folder && hub::is_offline()) {
    fail(ErrorKind::io,
         "'{}' is no folder, its {} is not in the cache '{}', and HF_HUB_OFFLINE is set{}", model,
         file, hub::cache_folder(), hint);
  }
  if (!is_folder)
    fail(ErrorKind::io, "'{}' is no folder, and {} has no {} under that name{}", model,
         hub::endpoint(), file, hint);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(model, ignored)) {
    if (!hint.empty()) break;
    if (file == "tokenizer.json" &&
        (entry.path().stem() == "vocab" || entry.path().extension() == ".model"))
      hint =
          "; transformers writes one with "
          "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)";
    if (entry.path().extension() == ".onnx") hint = "; ONNX files run with `weft run`";
  }
  fail(ErrorKind::io, "'{}' has no {}{}", model, file, hint);
}

[[noreturn]] void fail_as_gguf(const std::string& model, std::string_view file) {
  fail(ErrorKind::unsupported,
       "'{}' is a GGUF file, and this needs a folder or a Hugging Face name with a {}", model,
       file);
}

std::optional<std::string> look_up_file(const std::string& model, bool is_folder,
                                        const SourceOptions& options, const std::string& file,
                                        hub::Lookup lookup) {
  require_inside(file, "file");
  if (!is_folder) return hub::Repository(model, options).find(file, lookup);
  // A broken link counts, so that reading it reports it.
  const fs::path place = fs::path(model) / file;
  std::error_code ignored;
  if (fs::symlink_status(place, ignored).type() == fs::file_type::not_found) return {};
  return place;
}

/// A blob is named by the hash of its content, so nothing writes to it again.
bool is_cached_blob(const std::string& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored).parent_path().filename() == "blobs";
}

/// Fetches all parts of a file, and gives the path of the first. Nothing if that one is absent.
std::optional<std::string> look_up_parts(const std::string& model, bool is_folder,
                                         const SourceOptions& options, const std::string& file) {
  const auto look_up = [&](const std::string& each) {
    return look_up_file(model, is_folder, options, each, hub::Lookup::required);
  };
  const std::optional<gguf::PartName> part = gguf::PartName::parse(file);
  if (!part) return look_up(file);
  std::optional<std::string> first = look_up(part->with_number(1));
  for (int number = 2; first && number <= part->count; ++number) {
    if (const std::string other = part->with_number(number); !look_up(other))
      fail_without(model, is_folder, other);
  }
  return first;
}

std::string look_up_tag(const std::string& model, bool is_folder, const SourceOptions& options,
                        const std::string& tag) {
  // A file's own path needs no list, which some mirrors do not serve.
  if (hub::is_gguf_name(tag)) {
    if (const auto found = look_up_parts(model, is_folder, options, tag)) return *found;
  }
  const std::vector<std::string> known =
      gguf_files_of(model, is_folder, options, hub::Lookup::cache_only);
  const bool is_known = !hub::gguf_files_for(known, tag).empty();
  if (!is_known && !is_folder && hub::is_offline()) {
    fail_without(model, is_folder, fmt::format("GGUF file for '{:.200}'", tag),
                 advice_on_gguf(model, is_folder, options));
  }
  // What is cached starts without waiting for a Hub that fails.
  const hub::Lookup lookup = is_known ? hub::Lookup::optional : hub::Lookup::required;
  const std::string file =
      hub::choose_gguf_file(model, gguf_files_of(model, is_folder, options, lookup), tag);
  const std::optional<std::string> found = look_up_parts(model, is_folder, options, file);
  if (!found) fail_without(model, is_folder, file);
  return *found;
}

fs::file_status status_of_name(const std::string& name) {
  std::error_code ignored;
  return name.find('\0') == std::string::npos ? fs::status(name, ignored) : fs::file_status();
}

}  // namespace

struct Source::Gguf {
  std::string model;  ///< The folder or the Hub's name, if a tag chooses the file.
  std::string tag;

  std::mutex mutex;  ///< Guards the rest, which is filled in when it is first needed.
  std::string path;
  std::shared_ptr<const gguf::Header> header;
};

Source::Source(std::string folder_or_name, SourceOptions options)
    : name_(std::move(folder_or_name)), options_(std::move(options)) {
  const fs::file_status status = status_of_name(name_);
  if (fs::exists(status) && !fs::is_directory(status)) {
    // Some programs keep GGUF files under their hashes, without an extension.
    if (!hub::is_gguf_name(name_) &&
        !(fs::is_regular_file(status) && os::read_file(name_, 4) == "GGUF")) {
      fail(ErrorKind::argument,
           "'{}' is a file, and a model is a GGUF file, a folder with a config.json, or a Hugging "
           "Face name{}",
           name_,
           name_.ends_with(".onnx")    ? "; ONNX files run with `weft run`"
           : name_.ends_with(".model") ? "; for a SentencePiece tokenizer, name its folder"
                                       : "");
    }
    gguf_ = std::make_shared<Gguf>();
    gguf_->path = name_;
    return;
  }

  const std::size_t colon = fs::exists(status) ? std::string::npos : name_.rfind(':');
  const std::string model = name_.substr(0, colon);
  is_folder_ = fs::is_directory(status_of_name(model));
  if (!is_folder_) {
    const bool is_name = hub::is_model_name(model);
    if (hub::is_gguf_name(name_) && (colon == std::string::npos || !is_name)) {
      fail(ErrorKind::io,
           "there is no file '{}'; one on the Hugging Face Hub is named as owner/repo:file.gguf",
           name_);
    }
    if (!is_name) {
      fail(ErrorKind::io,
           "'{}' is neither a folder nor a Hugging Face name such as openai-community/gpt2", model);
    }
    require_inside(options_.revision, "revision");
  }
  if (colon == std::string::npos) return;
  gguf_ = std::make_shared<Gguf>();
  gguf_->model = model;
  gguf_->tag = name_.substr(colon + 1);
}

std::optional<std::string> Source::find(const std::string& file) const {
  if (gguf_) return {};
  return look_up_file(name_, is_folder_, options_, file, hub::Lookup::optional);
}

std::string Source::path(const std::string& file) const {
  if (gguf_) fail_as_gguf(name_, file);
  const std::optional<std::string> found =
      look_up_file(name_, is_folder_, options_, file, hub::Lookup::required);
  if (found) return *found;
  const bool is_in_gguf = file == "config.json" || file == "tokenizer.json";
  fail_without(name_, is_folder_, file,
               is_in_gguf ? advice_on_gguf(name_, is_folder_, options_) : "");
}

std::string Source::weights_path(const std::string& subfolder) const {
  if (gguf_) fail_as_gguf(name_, "model.safetensors or pytorch_model.bin");
  const std::string prefix = subfolder.empty() ? "" : subfolder + '/';
  // Weights that are cached in any format spare a download.
  for (const hub::Lookup lookup : {hub::Lookup::cache_only, hub::Lookup::required}) {
    for (const char* file : hub::weight_files) {
      const std::optional<std::string> found =
          look_up_file(name_, is_folder_, options_, prefix + file, lookup);
      if (!found) continue;
      for (const std::string& shard : hub::shards_of(*found)) path(prefix + shard);
      return *found;
    }
  }
  fail_without(name_, is_folder_, prefix + "model.safetensors or pytorch_model.bin",
               advice_on_gguf(name_, is_folder_, options_));
}

StateDict Source::weights(const std::string& subfolder) const {
  const std::string file = weights_path(subfolder);
  bool cannot_change = !is_folder_ && is_cached_blob(file);
  for (const std::string& shard : hub::shards_of(file))
    cannot_change = cannot_change && is_cached_blob(fs::path(file).replace_filename(shard));
  return load(file, {.mmap = options_.mmap.value_or(cannot_change)});
}

std::optional<std::string> Source::gguf_path() const {
  if (!gguf_) return {};
  const std::lock_guard lock(gguf_->mutex);
  if (gguf_->path.empty())
    gguf_->path = look_up_tag(gguf_->model, is_folder_, options_, gguf_->tag);
  return gguf_->path;
}

std::shared_ptr<const gguf::Header> Source::gguf_header() const {
  const std::optional<std::string> file = gguf_path();
  if (!file) return nullptr;
  const std::lock_guard lock(gguf_->mutex);
  if (!gguf_->header)
    gguf_->header = std::make_shared<const gguf::Header>(gguf::read_header(*file));
  return gguf_->header;
}

std::vector<gguf::NamedWeight> Source::gguf_weights() const {
  const std::optional<std::string> file = gguf_path();
  if (!file) fail(ErrorKind::argument, "'{}' is not a GGUF file", name_);
  return gguf::load(*file, {.mmap = options_.mmap.value_or(false)});
}

}  // namespace weft::models
