#include <weft/models/saving.h>

#include <filesystem>
#include <map>

#include <weft/grad_mode.h>
#include <weft/io/safetensors.h>
#include <weft/os.h>

#include "fail.h"
#include "reading/file.h"

namespace weft::models {
namespace {

constexpr std::uintmax_t max_copied_bytes = 1 << 30;

/// The files beside the config and the weights that describe a model.
constexpr const char* companion_files[] = {"tokenizer.json",
                                           "tokenizer_config.json",
                                           "special_tokens_map.json",
                                           "added_tokens.json",
                                           "vocab.txt",
                                           "vocab.json",
                                           "merges.txt",
                                           "spiece.model",
                                           "sentencepiece.bpe.model",
                                           "tokenizer.model",
                                           "normalizer.json",
                                           "chat_template.jinja",
                                           "preprocessor_config.json",
                                           "processor_config.json",
                                           "generation_config.json"};

const char* dtype_in_config(const StateDict& weights) {
  for (const auto& entry : weights) {
    if (entry.second.dtype() == DType::f16) return "float16";
    if (entry.second.dtype() == DType::bf16) return "bfloat16";
    if (is_floating_point(entry.second.dtype())) break;
  }
  return "float32";
}

/// With a line for each member.
std::string config_text(const json::Object& config) {
  std::string text = "{";
  for (const auto& [key, value] : config)
    text += fmt::format("{}\n  {}: {}", text.size() > 1 ? "," : "", json::quote(key), value.dump());
  return text + "\n}\n";
}

void make_model_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    fail(ErrorKind::io, "cannot make the folder '{}': {}", folder.string(), error.message());
}

void write_model_file(const std::filesystem::path& path, std::string_view content) {
  make_model_folder(path.parent_path());
  // A link is replaced, since in the Hub's cache it leads to a blob that other revisions share.
  os::AtomicFile output(path, {.respect_existing = false});
  output.write(content);
  output.commit();
}

}  // namespace

StateDict weights_to_save(const nn::Module& module) {
  const NoGrad no_grad;
  const StateDict state = module.state_dict();
  // These lists have a tied tensor under its first name only.
  const StateDict parameters = module.named_parameters();
  const StateDict buffers = module.named_buffers();
  std::map<std::string, nn::Weight> matrices;
  for (const auto& [name, weight] : module.named_weights()) {
    // A quantized weight is a buffer whose name ends in its format.
    const bool has_blocks = !parameters.contains(name) && weight.quantized();
    matrices.emplace(has_blocks ? name + '.' + weight.quantized()->format().name() : name, weight);
  }
  StateDict weights;
  for (const auto& [name, tensor] : state) {
    if (!parameters.contains(name) && !buffers.contains(name)) continue;
    const auto matrix = matrices.find(name);
    if (matrix == matrices.end()) {
      weights[name] = tensor;
      continue;
    }
    const Tensor values = matrix->second.values().detach();
    weights[parameters.contains(name) ? name : name.substr(0, name.rfind('.'))] =
        matrix->second.options().transposed ? values.transpose(-1, -2) : values;
  }
  return weights;
}

void copy_model_file(const std::string& folder, const Source& source, const std::string& file) {
  const std::filesystem::path target = std::filesystem::path(folder) / file;
  if (const std::optional<std::string> path = source.find(file)) {
    write_model_file(target, read_file(*path, max_copied_bytes));
    return;
  }
  std::error_code error;
  std::filesystem::remove(target, error);
  if (error) fail(ErrorKind::io, "cannot remove '{}': {}", target.string(), error.message());
}

void save_pretrained(const std::string& folder, const Source& source, const StateDict& weights,
                     const json::Object& config_changes) {
  if (folder.empty()) fail(ErrorKind::argument, "the folder to save the model in has no name");
  const std::string path = source.path("config.json");
  json::Object config =
      json::parse(read_file(path, max_copied_bytes), fmt::format("'{}'", path)).as_object();
  config["dtype"] = json::Value(dtype_in_config(weights));
  if (config.contains("torch_dtype")) config["torch_dtype"] = config["dtype"];
  for (const auto& [key, value] : config_changes) {
    if (value.is_null()) {
      config.erase(key);
    } else {
      config[key] = value;
    }
  }
  const std::filesystem::path root = folder;
  make_model_folder(root);
  // The weights go first, since theirs is the write that a full disk is likely to stop.
  save_safetensors(root / "model.safetensors", weights, {.metadata = {{"format", "pt"}}});
  write_model_file(root / "config.json", config_text(config));
  for (const char* file : companion_files) copy_model_file(folder, source, file);
}

}  // namespace weft::models
