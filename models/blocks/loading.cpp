#include <weft/models/loading.h>

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <weft/memory.h>
#include <weft/models/tasks.h>
#include <weft/ops/activation.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/random.h>

#include "fail.h"

namespace weft::models {
namespace {

/// Makes every handle to `target` see the memory of `value`, if the two are alike, and returns the
/// memory that this frees to the system.
void share_memory(const Tensor& target, const Tensor& value) {
  if (target.shape() != value.shape() || !target.is_contiguous() ||
      !is_floating_point(target.dtype()) || !is_floating_point(value.dtype())) {
    return;
  }
  nn::Module holder;
  holder.add_buffer("tensor", target);
  holder.load_state_dict({{"tensor", value}}, {.assign = true});
  memory::trim();
}

}  // namespace

void require_usable(const ModelOptions& options) {
  if (options.dtype != DType::f32 && options.dtype != DType::f16 && options.dtype != DType::bf16) {
    fail(ErrorKind::dtype, "a model runs in f32, f16 or bf16, and not in {}",
         to_string(options.dtype));
  }
  options.device.synchronize();  // An absent device is reported before any download.
}

Json read_config(const Source& source, const ModelOptions& options,
                 const std::vector<std::string_view>& types) {
  require_usable(options);
  Json config = Json::read(source.path("config.json"));
  const std::string type = model_type(config);
  if (std::ranges::count(types, type) == 0) refuse_task(source, config);
  config.require_off({"quantization_config", "quantization", "pruned_heads", "add_cross_attention",
                      "per_layer_config"});
  // Phi-3's own configs still name the code that it had before transformers took it in.
  if (type != "phi3") config.require_off({"auto_map"});
  return config;
}

std::int64_t read_heads(const Json& count, std::int64_t width, std::int64_t fallback) {
  const std::int64_t heads = count.integer(1, max_width, fallback);
  if (width % heads != 0) count.refuse(fmt::format("and should divide {}", width));
  return heads;
}

double read_dropout(const Json& probability, double fallback) {
  const double value = probability.number(fallback);
  if (value < 0 || value > 1) probability.refuse("and should be from 0 to 1");
  return value;
}

Activation read_activation(const Json& name, std::string_view fallback) {
  const std::string text = name.text(fallback);
  if (text == "relu") return relu;
  if (text == "silu" || text == "swish") return silu;
  if (text == "gelu" || text == "gelu_python") return [](const Tensor& x) { return gelu(x); };
  if (text == "gelu_new" || text == "gelu_fast" || text == "gelu_pytorch_tanh") {
    return [](const Tensor& x) { return gelu(x, {.approximate = GeluApproximation::tanh}); };
  }
  if (text == "quick_gelu") return [](const Tensor& x) { return x * sigmoid(1.702 * x); };
  name.refuse_as_unsupported();
}

nn::Module module_at(const nn::Module& root, std::string_view path) {
  if (path.empty()) return root;
  const std::size_t dot = path.rfind('.');
  nn::Module parent = module_at(root, dot == std::string_view::npos ? "" : path.substr(0, dot));
  const std::string_view name = path.substr(dot + 1);
  return parent.has_member(name) ? parent.get_submodule(name) : parent.add(name, nn::Module());
}

Tensor add_parameter_at(const nn::Module& root, std::string_view path, const Tensor& value) {
  const std::size_t dot = path.rfind('.');
  return module_at(root, dot == std::string_view::npos ? "" : path.substr(0, dot))
      .add_parameter(path.substr(dot + 1), value);
}

StateDict renamed(const StateDict& weights, const std::function<std::string(std::string)>& rename) {
  StateDict result;
  for (const auto& [old_name, tensor] : weights) {
    const std::string name = rename(old_name);
    if (result.contains(name))
      fail(ErrorKind::format, "the checkpoint holds '{:.200}' under two names", name);
    if (!name.empty()) result[name] = tensor;
  }
  return result;
}

std::string name_in_model(std::string_view name, std::string_view prefix,
                          std::initializer_list<std::string_view> parts, std::string_view head) {
  if (name.starts_with(head)) return std::string(name);
  if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  const bool is_in_body = std::ranges::count(parts, name.substr(0, name.find('.'))) > 0;
  return is_in_body ? std::string(prefix).append(name) : "";
}

void draw_weights(StateDict& weights, const nn::Module& module, std::string_view path,
                  double deviation) {
  for (const auto& [name, parameter] : module.get_submodule(path).named_parameters()) {
    const Shape& shape = parameter.shape();
    weights[fmt::format("{}.{}", path, name)] =
        parameter.dim() > 1 ? randn(shape) * deviation
                            : full(shape, name.ends_with("bias") ? 0.0 : 1.0);
  }
}

void take_weights(const nn::Module& module, const StateDict& weights, const Source& source,
                  const ModelOptions& options) {
  module.requires_grad_(false);
  module.eval();
  // The parameters' first memory was never touched. Freed all at once, it would wait in the
  // allocator's cache, which touches a huge page of each block.
  const StateDict parameters = module.named_parameters();
  for (const auto& [name, parameter] : parameters) {
    if (weights.contains(name)) share_memory(parameter, weights.at(name));
  }
  try {
    module.load_state_dict(weights, {.assign = true});
  } catch (const Error& error) {
    if (error.is_transient()) throw;
    const std::string_view message = error.what();
    fail(ErrorKind::format, "the weights of '{}' do not fit its config.json{}", source.name(),
         message.substr(std::min(message.find('\n'), message.size())));
  }
  std::set<std::string> may_be_narrow;
  for (const auto& entry : module.named_weights()) may_be_narrow.insert(entry.first);
  // One at a time, each original is freed before the next is converted.
  for (const auto& [name, parameter] : parameters) {
    const bool stays = options.dtype == DType::f32 && size_of(parameter.dtype()) == 2 &&
                       may_be_narrow.contains(name);
    const DType dtype = stays ? parameter.dtype() : options.dtype;
    if (parameter.dtype() == dtype && parameter.device() == options.device) continue;
    share_memory(parameter, parameter.to(dtype).to(options.device));
    if (weights.contains(name)) share_memory(weights.at(name), parameter);
  }
  module.compute_in(options.dtype);
  module.to(options.device);
}

}  // namespace weft::models
