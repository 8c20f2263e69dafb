#include <weft/models/image_model.h>

#include <weft/models/saving.h>

#include "vision/parts.h"

namespace weft::models {

ImageModel::ImageModel(std::shared_ptr<const Parts> parts)
    : Module(parts->module), parts_(std::move(parts)) {}

Tensor ImageModel::preprocess(const Tensor& image) const { return parts_->preprocess(image); }

Tensor ImageModel::hidden_states(const Tensor& pixels) const {
  return parts_->states(pixels, false);
}

void ImageModel::save(const std::string& folder) const {
  StateDict weights = weights_to_save(*this);
  weights.update(parts_->unused_weights);
  save_pretrained(folder, parts_->source, weights, parts_->config_changes);
}

PlanCache ImageModel::plans() const { return parts_->compiled.cache(); }

}  // namespace weft::models
