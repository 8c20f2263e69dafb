// What the classes for tasks on texts are made of.

#pragma once

#include <optional>

#include <weft/models/labels.h>
#include <weft/models/tasks.h>
#include <weft/models/text_model.h>

#include "networks/text_encoder/plans.h"

namespace weft::models {

/// A model's files and tokenizer, and what the tasks need of its network.
struct TextModel::Parts {
  /// A checkpoint's own head, or with `new_labels` a new one.
  struct Request {
    const Source& source;
    const Json& config;
    const ModelOptions& options;
    std::optional<Labels> new_labels = {};
  };

  explicit Parts(const Request& request);
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  virtual ~Parts() = default;

  virtual const nn::Module& module() const = 0;
  /// `is_token` is bool. It and `types` may be undefined.
  virtual Tensor forward(const Tensor& ids, const Tensor& is_token, const Tensor& types) const = 0;
  /// [texts, labels], without dropout or a gradient.
  virtual Tensor text_logits(const std::vector<Encoding>& texts) const = 0;
  virtual PlanCache plan_cache() const = 0;
  /// What the tokenizer gets for a text.
  virtual std::string prepare(std::string_view text) const { return std::string(text); }
  virtual void save(const std::string& folder) const;

  /// Follows once the network has its weights, and leaves one with a new head ready for training.
  /// `class_name` is the network's in transformers.
  void finish_loading(const Request& request, std::int64_t positions, std::string class_name);

  Source source;
  Tokenizer tokenizer;
  Labels labels;
  std::int64_t max_length = 0;
  json::Object config_changes;
};

/// Those of a model from the table of text encoders.
struct TextEncoderParts : TextModel::Parts {
  /// `checkpoint` is `request.source.weights()`.
  TextEncoderParts(const Request& request, text_encoder::Head head, const StateDict& checkpoint);

  const nn::Module& module() const override { return network; }
  Tensor forward(const Tensor& ids, const Tensor& is_token, const Tensor& types) const override;
  Tensor text_logits(const std::vector<Encoding>& texts) const override;
  PlanCache plan_cache() const override { return plans.cache(); }

  text_encoder::Network network;
  text_encoder::Plans plans{network};
};

/// Loads a model for one of the tasks that have a head. Without `new_labels` it refuses a model
/// that was made for another.
std::shared_ptr<const TextModel::Parts> load_with_head(const Source& source, Task task,
                                                       const ModelOptions& options,
                                                       std::optional<Labels> new_labels = {});

/// Refuses NaN and infinity.
void require_finite_logits(const Tensor& logits);

}  // namespace weft::models
