// The families of models for images: the network of each, and how its checkpoints are laid out.

#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "vision/networks/body.h"

namespace weft::models::vision {

struct Family {
  std::string_view model_type;
  /// transformers' classes add "Model" or "ForImageClassification" to it.
  std::string_view class_name;
  Body (*add_body)(const nn::Module& root, const Json& config);
  /// The body's name in a model with a head.
  std::string_view body;
  /// What the names of the body's tensors start with, within it.
  std::array<std::string_view, 4> parts;
  /// The same for tensors that transformers' bare model has and that no task here reads. They are
  /// only kept to be saved.
  std::string_view unused = {};
  std::string_view head = "classifier";
  /// The image processor of a preprocessor_config.json that names none.
  std::string_view processor = {};

  bool is_timm() const { return model_type == "timm_wrapper"; }
  bool is_clip() const { return model_type == "clip"; }

  /// A checkpoint's tensor by its name within the body. It is empty for any other tensor.
  std::string name_in_body(std::string name) const;
};

std::vector<std::string_view> all_model_types();
/// The type must be one of those.
const Family& family_of(std::string_view model_type);

}  // namespace weft::models::vision
