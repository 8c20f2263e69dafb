#include <weft/io/files.h>
#include <weft/models/source.h>

#include <filesystem>

#include "fail.h"
#include "hub/environment.h"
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

[[noreturn]] void fail_without(const std::string& model, bool is_folder, std::string_view file) {
  if (!is_folder && hub::is_offline()) {
    fail(ErrorKind::io,
         "'{}' is no folder, its {} is not in the cache '{}', and HF_HUB_OFFLINE is set", model,
         file, hub::cache_folder());
  }
  if (!is_folder)
    fail(ErrorKind::io, "'{}' is no folder, and {} has no {} under that name", model,
         hub::endpoint(), file);
  std::string hint;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(model, ignored)) {
    if (file == "tokenizer.json" && entry.path().stem() == "vocab")
      hint =
          "; transformers writes one with "
          "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)";
    if (entry.path().extension() == ".onnx") hint = "; weft does not read ONNX files";
    if (entry.path().extension() == ".gguf") hint = "; weft does not read GGUF files";
  }
  fail(ErrorKind::io, "'{}' has no {}{}", model, file, hint);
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

}  // namespace

Source::Source(std::string folder_or_name, SourceOptions options)
    : name_(std::move(folder_or_name)), options_(std::move(options)) {
  std::error_code ignored;
  const fs::file_status status =
      name_.find('\0') == std::string::npos ? fs::status(name_, ignored) : fs::file_status();
  is_folder_ = fs::is_directory(status);
  if (is_folder_) return;
  if (fs::exists(status)) {
    fail(ErrorKind::argument,
         "'{}' is a file, and a model is a folder with a config.json, or a Hugging Face name{}",
         name_,
         name_.ends_with(".gguf") || name_.ends_with(".onnx")
             ? "; weft does not read GGUF or ONNX files"
             : "");
  }
  if (!hub::is_model_name(name_)) {
    fail(ErrorKind::io,
         "'{}' is neither a folder nor a Hugging Face name such as openai-community/gpt2", name_);
  }
  require_inside(options_.revision, "revision");
}

std::optional<std::string> Source::find(const std::string& file) const {
  return look_up_file(name_, is_folder_, options_, file, hub::Lookup::optional);
}

std::string Source::path(const std::string& file) const {
  const std::optional<std::string> found =
      look_up_file(name_, is_folder_, options_, file, hub::Lookup::required);
  if (!found) fail_without(name_, is_folder_, file);
  return *found;
}

StateDict Source::weights(const std::string& subfolder) const {
  const std::string prefix = subfolder.empty() ? "" : subfolder + '/';
  // Weights that are cached in any format spare a download.
  for (const hub::Lookup lookup : {hub::Lookup::cache_only, hub::Lookup::required}) {
    for (const char* file : hub::weight_files) {
      const std::optional<std::string> found =
          look_up_file(name_, is_folder_, options_, prefix + file, lookup);
      if (!found) continue;
      bool cannot_change = !is_folder_ && is_cached_blob(*found);
      for (const std::string& shard : hub::shards_of(*found)) {
        if (!is_cached_blob(path(prefix + shard))) cannot_change = false;
      }
      return load(*found, {.mmap = options_.mmap.value_or(cannot_change)});
    }
  }
  fail_without(name_, is_folder_, prefix + "model.safetensors or pytorch_model.bin");
}

}  // namespace weft::models
