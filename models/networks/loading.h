// What all networks need to be made from a config.json and a checkpoint.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include <weft/models/source.h>
#include <weft/nn/module.h>

#include "reading/json.h"

namespace weft::models {

// Limits for the sizes in a config, far above those of real models.
inline constexpr std::int64_t max_layers = 1 << 10;
inline constexpr std::int64_t max_width = 1 << 18;
inline constexpr std::int64_t max_rows = 1 << 26;  ///< Of a vocabulary, or of positions.

/// Refuses a dtype that no model runs in, and a device that is absent.
void require_usable(const ModelOptions& options);

/// Reads config.json. It refuses other types of model, features that none supports, and options
/// that none can run with.
Json read_config(const Source& source, const ModelOptions& options,
                 const std::vector<std::string_view>& types);

/// How many heads share a width.
std::int64_t read_heads(const Json& count, std::int64_t width, std::int64_t fallback);

using Activation = Tensor (*)(const Tensor&);
Activation read_activation(const Json& name, std::string_view fallback);

/// The same tensors, under the names that `rename` gives. An empty name drops one.
StateDict renamed(const StateDict& weights, const std::function<std::string(std::string)>& rename);

/// What a model with the given `head` calls a checkpoint's tensor. The `parts` of its body come
/// behind `prefix`, which a checkpoint of the bare body lacks. Anything else was saved for another
/// task, as a value head is, and gets an empty name.
std::string name_in_model(std::string_view name, std::string_view prefix,
                          std::initializer_list<std::string_view> parts, std::string_view head);

/// Gives a module the weights, converted and moved as the options say, and freezes it in eval mode.
/// The 16-bit weights of its linear layers and tables stay as they are if it computes in f32.
/// Nothing is held twice: the tensors of `weights` share the module's memory afterwards.
void take_weights(const nn::Module& module, const StateDict& weights, const Source& source,
                  const ModelOptions& options);

}  // namespace weft::models
