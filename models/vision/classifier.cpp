#include <weft/models/classifier.h>

#include <algorithm>

#include <weft/models/loading.h>
#include <weft/models/tasks.h>
#include <weft/nn/init.h>
#include <weft/nn/linear.h>

#include "fail.h"
#include "vision/parts.h"
#include "vision/timm.h"

namespace weft::models {
namespace {

struct ClassifierParts : ImageModel::Parts {
  ClassifierParts(const Source& its_source, const Json& config, const ModelOptions& options,
                  const std::optional<Labels>& new_labels)
      : Parts(its_source, config) {
    add_body(config, true);
    const StateDict checkpoint = read_checkpoint();
    const std::string head_prefix = std::string(family.head) + '.';
    StateDict head_weights;
    if (new_labels) {
      labels = *new_labels;
    } else {
      head_weights.update(checkpoint.under(head_prefix), head_prefix);
      if (head_weights.empty()) refuse_without_head();
      labels = family.is_timm() ? vision::read_timm_labels(config, source) : Labels::read(config);
    }
    add_head();
    if (new_labels)
      draw_weights(head_weights, module, family.head, config["initializer_range"].positive(0.02));
    load(checkpoint, std::move(head_weights), options);
    describe(labels);
    if (!new_labels) return;
    config_changes["label_descriptions"] = json::Value();  // timm's, of the old labels.
    module.requires_grad_(true);
    module.train();
  }

  void add_head() {
    const nn::NoInit no_init;
    output_width = std::ssize(labels.names);
    const auto head = add_at(module, family.head, nn::Linear(body.head_width, output_width));
    outputs = vision::in_turn({body.head_input, vision::plain_step(head)});
  }

  [[noreturn]] void refuse_without_head() const {
    fail(ErrorKind::unsupported,
         "'{}' has no head for classifying images; use `weft embed`, or models::ImageEncoder in a "
         "program. To train a head for it, see with_new_head",
         source.name());
  }

  Labels labels;
};

std::shared_ptr<const ImageModel::Parts> load_classifier(const Source& source,
                                                         const ModelOptions& options,
                                                         const std::optional<Labels>& new_labels) {
  const Json config = read_config(source, options, vision::all_model_types());
  // Where a config names no class, its weights show whether it has the head.
  if (!new_labels && !config["architectures"].is_off() &&
      std::ranges::count(tasks_of(config), Task::image_classification) == 0)
    refuse_task(source, config);
  return std::make_shared<const ClassifierParts>(source, config, options, new_labels);
}

const Labels& labels_of(const ImageModel::Parts& parts) {
  return static_cast<const ClassifierParts&>(parts).labels;
}

}  // namespace

Classifier::Classifier(const Source& source, const ModelOptions& options)
    : Classifier(load_classifier(source, options, {})) {}

Classifier Classifier::with_new_head(const Source& source, const std::vector<std::string>& labels,
                                     const ModelOptions& options, ProblemType problem) {
  return Classifier(load_classifier(source, options, Labels::of_new_head(labels, problem)));
}

Tensor Classifier::operator()(const Tensor& pixels) const {
  return call(pixels, [&](const Tensor& x) { return parts().outputs(hidden_states(x), false); });
}

std::vector<Prediction> Classifier::classify(const Tensor& image, std::int64_t count) const {
  return classify_batch({image}, count)[0];
}

std::vector<std::vector<Prediction>> Classifier::classify_batch(const Tensors& images,
                                                                std::int64_t count) const {
  return labels_of(parts()).most_likely(parts().run(images), count);
}

const std::vector<std::string>& Classifier::labels() const { return labels_of(parts()).names; }

}  // namespace weft::models
