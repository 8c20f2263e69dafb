#include <weft/models/classifier.h>

#include <weft/compile.h>
#include <weft/ops.h>

#include "fail.h"
#include "images/preprocessor.h"
#include "networks/resnet.h"

namespace weft::models {
namespace {

/// transformers leaves the labels out of a config where they are its two default ones.
std::vector<std::string> read_labels(const Json& config) {
  const Json names = config["id2label"];
  std::int64_t count = 0;
  if (names) names.for_each_member([&](const std::string&, const Json&) { ++count; });
  if (count == 0) count = config["num_labels"].integer(1, max_width, 2);
  std::vector<std::string> labels;
  labels.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    labels.push_back(names.is_off() ? fmt::format("LABEL_{}", i) : names[std::to_string(i)].text());
  }
  return labels;
}

bool are_independent(const Json& config, std::size_t labels) {
  const std::string problem = config["problem_type"].text("");
  if (problem == "regression") config["problem_type"].refuse_as_unsupported();
  return problem == "multi_label_classification" || labels == 1;
}

}  // namespace

struct Classifier::Parts {
  Parts(const Json& config, const Source& source, const ModelOptions& options)
      : labels(read_labels(config)),
        has_independent_labels(are_independent(config, labels.size())),
        preprocessor(Json::read(source.path("preprocessor_config.json"))),
        network(load_resnet(config, std::ssize(labels), source, options)) {}

  std::vector<std::string> labels;
  bool has_independent_labels;
  Preprocessor preprocessor;
  nn::Sequential network;
  Tensor any_weight = network.parameters()[0];
  Compiled<Tensor> logits =
      compile([this](const Tensor& pixels) { return network(pixels); }, {.inference = true});
};

Classifier::Classifier(const Source& source, const ModelOptions& options)
    : Classifier(std::make_shared<const Parts>(read_config(source, options, {"resnet"}), source,
                                               options)) {}

Classifier::Classifier(std::shared_ptr<const Parts> parts)
    : Module(parts->network), parts_(std::move(parts)) {}

Tensor Classifier::operator()(const Tensor& pixels) const { return parts_->network(pixels); }

Tensor Classifier::preprocess(const Tensor& image) const {
  return parts_->preprocessor(image).to(parts_->any_weight.dtype()).to(parts_->any_weight.device());
}

std::vector<Prediction> Classifier::classify(const Tensor& image, std::int64_t count) const {
  if (count < 0)
    fail(ErrorKind::argument, "the count of labels must be 0 or more, but is {}", count);
  const Tensor logits =
      parts_->logits(preprocess(image).unsqueeze(0)).to(Device()).to(DType::f64).select(0, 0);
  if (any_nonfinite(logits).item<bool>())
    fail(ErrorKind::arithmetic, "the model's logits are not finite");
  const Tensor probabilities =
      parts_->has_independent_labels ? sigmoid(logits) : softmax(logits, 0);
  std::vector<Prediction> predictions;
  for (const std::int64_t index :
       topk(logits, std::min(count, logits.numel())).indices.to_vector<std::int64_t>()) {
    predictions.push_back({index, labels()[index], probabilities.select(0, index).item()});
  }
  return predictions;
}

const std::vector<std::string>& Classifier::labels() const { return parts_->labels; }

}  // namespace weft::models
