// What a network needs to be made from a config.json and a checkpoint.

#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/models/json.h>
#include <weft/models/source.h>
#include <weft/nn/module.h>

#pragma GCC visibility push(default)

namespace weft::models {

// Limits for the sizes in a config, far above those of real models.
inline constexpr std::int64_t max_layers = 1 << 10;
inline constexpr std::int64_t max_width = 1 << 18;
inline constexpr std::int64_t max_rows = 1 << 26;  ///< Of a vocabulary, or of positions.

/// Refuses a dtype that no model runs in, and a device that is absent.
void require_usable(const ModelOptions& options);

/// Reads config.json. It refuses features that no model supports, options that none can run with,
/// and a `model_type` outside `types`. That error says how to run the model instead.
Json read_config(const Source& source, const ModelOptions& options,
                 const std::vector<std::string_view>& types);

/// How many heads share a width.
std::int64_t read_heads(const Json& count, std::int64_t width, std::int64_t fallback);

/// A probability from 0 to 1.
double read_dropout(const Json& probability, double fallback);

using Activation = Tensor (*)(const Tensor&);
/// By transformers' name for it, such as "gelu_new".
Activation read_activation(const Json& name, std::string_view fallback);

/// The part of `root` with a dotted name. Empty modules are added for those that it lacks.
nn::Module module_at(const nn::Module& root, std::string_view path);

/// Like `root.add`, for a dotted name such as "attention.self.query".
template <std::derived_from<nn::Module> M>
M add_at(const nn::Module& root, std::string_view path, M child) {
  const std::size_t dot = path.rfind('.');
  return module_at(root, dot == std::string_view::npos ? "" : path.substr(0, dot))
      .add(path.substr(dot + 1), std::move(child));
}

/// Like `root.add_parameter`, for a dotted name.
Tensor add_parameter_at(const nn::Module& root, std::string_view path, const Tensor& value);

/// The same tensors, under the names that `rename` gives. An empty name drops one.
StateDict renamed(const StateDict& weights, const std::function<std::string(std::string)>& rename);

/// What a model with the given `head` calls a checkpoint's tensor. The `parts` of its body come
/// behind `prefix`, which a checkpoint of the bare body lacks. Anything else was saved for another
/// task, as a value head is, and gets an empty name.
std::string name_in_model(std::string_view name, std::string_view prefix,
                          std::initializer_list<std::string_view> parts, std::string_view head);

/// Sets the entries of `weights` for the part of `module` at `path` as transformers starts a new
/// head: matrices are normal with this standard deviation, biases are 0 and a norm's gains are 1.
void draw_weights(StateDict& weights, const nn::Module& module, std::string_view path,
                  double deviation);

/// Gives a module the weights, converted and moved as the options say, and freezes it in eval mode.
/// The 16-bit weights of its linear layers and tables stay as they are if it computes in f32.
/// Nothing is held twice: the tensors of `weights` share the module's memory afterwards.
void take_weights(const nn::Module& module, const StateDict& weights, const Source& source,
                  const ModelOptions& options);

}  // namespace weft::models

#pragma GCC visibility pop
