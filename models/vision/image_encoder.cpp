#include <weft/models/image_encoder.h>

#include <algorithm>

#include <weft/models/loading.h>
#include <weft/models/tasks.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include "fail.h"
#include "vision/networks/clip_text.h"
#include "vision/parts.h"

namespace weft::models {
namespace {

struct ImageEncoderParts : ImageModel::Parts {
  ImageEncoderParts(const Source& its_source, const Json& config, const ModelOptions& options)
      : Parts(its_source, config) {
    add_body(config, family.is_clip());
    outputs = body.embedding;
    output_width = body.width;
    if (family.is_clip()) {
      add_rest_of_clip(config);
      read_tokenizer();
    }
    const StateDict checkpoint = read_checkpoint();
    load(checkpoint, family.is_clip() ? renamed(checkpoint, name_beside_vision) : StateDict(),
         options);
    describe({});
  }

  static std::string name_beside_vision(const std::string& name) {
    const std::string part = name.substr(0, name.find('.'));
    const bool is_kept = part == "text_model" || part == "text_projection" ||
                         part == "visual_projection" || part == "logit_scale";
    return is_kept ? name : "";
  }

  void add_rest_of_clip(const Json& config) {
    const nn::NoInit no_init;
    output_width = config["projection_dim"].integer(1, max_width, 512);
    const auto projection =
        module.add("visual_projection", nn::Linear(body.width, output_width, {.bias = false}));
    outputs = vision::in_turn({body.embedding, vision::plain_step(projection)});
    text_tower.emplace(module, config, output_width);
    logit_scale = module.add_parameter("logit_scale", zeros({}));
  }

  /// A folder without a usable tokenizer still embeds images, so the error waits for a text.
  void read_tokenizer() {
    try {
      tokenizer.emplace(source);
    } catch (const Error& error) {
      if (error.is_transient()) throw;
      tokenizer_error = error;
    }
  }

  std::optional<vision::ClipText> text_tower;
  Tensor logit_scale;
  std::optional<Tokenizer> tokenizer;
  std::optional<Error> tokenizer_error;
};

std::shared_ptr<const ImageModel::Parts> load_image_encoder(const Source& source,
                                                            const ModelOptions& options) {
  const Json config = read_config(source, options, vision::all_model_types());
  // A CLIP that was saved as a classifier has lost its projections.
  if (model_type(config) == "clip" && tasks_of(config)[0] != Task::image_embedding)
    refuse_task(source, config);
  return std::make_shared<const ImageEncoderParts>(source, config, options);
}

const ImageEncoderParts& parts_of_clip(const ImageModel::Parts& parts) {
  if (!parts.family.is_clip()) {
    fail(ErrorKind::unsupported, "'{}' embeds only images; CLIP embeds both images and texts",
         parts.source.name());
  }
  return static_cast<const ImageEncoderParts&>(parts);
}

/// A text that spells the end token must not end there.
Encoding tokenize_for_clip(const ImageEncoder& model, std::string_view text) {
  EncodeOptions options = {.max_length = model.max_length()};
  if (!text.empty()) options.plain_ranges = {{0, text.size()}};
  return model.tokenizer().tokenize(text, options);
}

Tensor unit_rows(const Tensor& rows) { return normalize(rows.to(DType::f32)); }

}  // namespace

ImageEncoder::ImageEncoder(const Source& source, const ModelOptions& options)
    : ImageModel(load_image_encoder(source, options)) {}

Tensor ImageEncoder::operator()(const Tensor& pixels) const {
  return call(pixels, [&](const Tensor& x) { return parts().outputs(hidden_states(x), false); });
}

Tensor ImageEncoder::embed(const Tensors& images) const { return unit_rows(parts().run(images)); }

bool ImageEncoder::has_text_tower() const { return parts().family.is_clip(); }

Tensor ImageEncoder::embed_texts(const std::vector<std::string>& texts) const {
  const vision::ClipText& tower = *parts_of_clip(parts()).text_tower;
  if (tokenizer().encode("").empty()) {
    fail(ErrorKind::format, "the tokenizer of '{}' adds no end token, whose state CLIP reads",
         parts().source.name());
  }
  std::vector<Tokens> ids;
  ids.reserve(texts.size());
  for (const std::string& text : texts) ids.push_back(tokenize_for_clip(*this, text).ids);
  return unit_rows(tower.features_of(ids));
}

Tensor ImageEncoder::text_features(const Tensor& ids) const {
  return (*parts_of_clip(parts()).text_tower)(ids);
}

Tensor ImageEncoder::similarity_scale() const { return exp(parts_of_clip(parts()).logit_scale); }

std::int64_t ImageEncoder::max_length() const {
  return parts_of_clip(parts()).text_tower->max_length();
}

bool ImageEncoder::truncates(std::string_view text) const {
  return tokenize_for_clip(*this, text).is_truncated;
}

const Tokenizer& ImageEncoder::tokenizer() const {
  const ImageEncoderParts& clip = parts_of_clip(parts());
  if (!clip.tokenizer) throw Error(*clip.tokenizer_error);
  return *clip.tokenizer;
}

}  // namespace weft::models
