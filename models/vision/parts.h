#pragma once

#include <optional>

#include <weft/compile.h>
#include <weft/models/image_model.h>
#include <weft/models/labels.h>

#include "vision/families.h"
#include "vision/preprocessor.h"

namespace weft::models {

/// The class of each task derives from this. Its constructor adds the body and whatever follows
/// that, sets `outputs`, and calls `load`.
struct ImageModel::Parts {
  Parts(const Source& its_source, const Json& config);
  // Its compiled function refers to it.
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() = default;

  /// The checkpoint's tensors, without what some of transformers' versions add to them.
  StateDict read_checkpoint() const;
  /// Adds the body to `module`, under its family's name or without one. Its parameters have no
  /// values yet.
  void add_body(const Json& config, bool is_named);
  /// Loads the body from the checkpoint, and the modules after it from `rest`.
  void load(const StateDict& checkpoint, StateDict rest, const ModelOptions& options);
  /// Notes the class and the labels that `save` writes to the config.
  void describe(const std::optional<Labels>& labels);

  /// The body's states, once the pixels are checked.
  Tensor states(const Tensor& pixels, bool is_inference) const;
  Tensor preprocess(const Tensor& image) const;
  /// The `outputs` for each image, through plans.
  Tensor run(const Tensors& images) const;

  Source source;
  const vision::Family& family;
  vision::Preprocessor preprocessor;
  nn::Module module;
  std::string body_prefix;
  vision::Body body;
  /// From the body's states to the task's result, [batch, output_width].
  vision::Step outputs;
  std::int64_t output_width = 0;
  /// A parameter that always has the model's dtype, since it cannot be stored in fewer bits.
  Tensor first_parameter;
  /// Tensors of the checkpoint that no task here reads, and that transformers expects.
  StateDict unused_weights;
  json::Object config_changes;
  Compiled<Tensor> compiled;
};

}  // namespace weft::models
