#include <weft/io/files.h>
#include <weft/models/source.h>

#include <set>

#include "fail.h"
#include "hub/cache.h"
#include "hub/environment.h"
#include "reading/json.h"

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
  require_inside(file, "file");
  if (!is_folder_) return hub::CachedModel(name_, options_).find(file);
  // A broken link counts, so that reading it reports it.
  const fs::path place = fs::path(name_) / file;
  std::error_code ignored;
  if (fs::symlink_status(place, ignored).type() == fs::file_type::not_found) return {};
  return place;
}

std::string Source::path(const std::string& file) const {
  const std::optional<std::string> found = find(file);
  if (!found) fail_without(name_, is_folder_, file);
  return *found;
}

StateDict Source::weights(const std::string& subfolder) const {
  const std::string prefix = subfolder.empty() ? "" : subfolder + '/';
  for (const char* name : {"model.safetensors", "pytorch_model.bin"}) {
    if (const std::optional<std::string> whole = find(prefix + name)) return load(*whole);
    const std::optional<std::string> index = find(prefix + name + ".index.json");
    if (!index) continue;
    std::set<std::string> shards;
    Json::read(*index)["weight_map"].for_each_member(
        [&](const std::string&, const Json& shard) { shards.insert(shard.text()); });
    for (const std::string& shard : shards) path(prefix + shard);
    return load(*index);
  }
  fail_without(name_, is_folder_, prefix + "model.safetensors or pytorch_model.bin");
}

}  // namespace weft::models
