#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <weft/json.h>
#include <weft/models/json.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A label that a model gives to its input.
struct Prediction {
  std::int64_t index;
  std::string label;
  double probability;  ///< From a model for regression, its output as it is.
};

/// What a head's logits mean: transformers' `problem_type`.
enum class ProblemType : std::uint8_t {
  single_label,  ///< A softmax gives the probabilities, or a sigmoid if there is only one label.
  multi_label,   ///< A sigmoid gives each label's own probability.
  regression,
};

/// The outputs of a head for classifying.
struct Labels {
  /// From `id2label` or `num_labels`, and `problem_type`.
  static Labels read(const Json& config);
  /// For a new head. There must be a name, and none may come twice.
  static Labels of_new_head(std::vector<std::string> names,
                            ProblemType problem = ProblemType::single_label);

  /// What `save_pretrained` has to change in a config, for it to have these labels.
  json::Object config_changes() const;

  /// For each row of `logits`, [rows, labels], its `count` most likely labels in order. Logits that
  /// are not finite are an error.
  std::vector<std::vector<Prediction>> most_likely(const Tensor& logits, std::int64_t count) const;

  std::vector<std::string> names;
  ProblemType problem = ProblemType::single_label;
};

}  // namespace weft::models

#pragma GCC visibility pop
