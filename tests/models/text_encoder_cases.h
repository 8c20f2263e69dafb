// The models and results that make_text_encoder_data.py wrote.

#pragma once

#include <gtest/gtest.h>

#include <weft/models.h>

#include "support/tiny_models.h"

namespace weft::test {

/// A test that runs for each family of text encoders.
class TextEncoderCase : public testing::TestWithParam<std::string> {
 public:
  static auto families() {
    return testing::Values("bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "modernbert");
  }

  static std::vector<std::string> read_texts() {
    const json::Value inputs = read_json(tiny("text_encoders/inputs.json"));
    std::vector<std::string> all;
    for (const json::Value& text : inputs["texts"].as_array()) all.push_back(text.as_string());
    return all;
  }

  /// The model that has the head "text", "token" or "span".
  std::string name_with(const std::string& head) const {
    return head == "span" && GetParam() == "modernbert" ? name + "-span" : name;
  }

  const std::string name = "text_encoders/" + GetParam();
  const std::string folder = tiny(name);
  const std::vector<std::string> texts = read_texts();
  const std::string question = read_json(tiny("text_encoders/inputs.json"))["question"].as_string();
  /// What transformers gave.
  const StateDict tensors = load(folder + ".safetensors");
  const json::Value results = read_json(folder + ".json");
};

/// Each row's probabilities in the order of the labels, as f32.
inline Tensor probabilities_in(const std::vector<std::vector<models::Prediction>>& rows) {
  std::vector<float> values(rows.size() * rows[0].size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const models::Prediction& each : rows[row])
      values[row * rows[0].size() + each.index] = static_cast<float>(each.probability);
  }
  return tensor(values, {std::ssize(rows), std::ssize(rows[0])});
}

}  // namespace weft::test
