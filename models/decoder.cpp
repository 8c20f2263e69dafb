#include <weft/models/decoder.h>

#include <algorithm>

#include <weft/ops/creation.h>

#include "decoder_parts.h"
#include "fail.h"

namespace weft::models {
namespace {

transformer::Settings read_decoder_settings(const Source& source, const ModelOptions& options) {
  require_usable(options);
  const std::shared_ptr<const gguf::Header> header = source.gguf_header();
  return header ? transformer::read_gguf_settings(GgufSettings(header, source.name()))
                : transformer::read_folder_settings(source);
}

transformer::Checkpoint read_decoder_checkpoint(const Source& source,
                                                const transformer::Settings& settings) {
  return source.gguf_header() ? transformer::read_gguf_checkpoint(source, settings)
                              : transformer::read_folder_checkpoint(source, settings);
}

}  // namespace

Decoder::Parts::Parts(const Source& source, const transformer::Settings& settings,
                      const ModelOptions& options)
    : generation(source),
      network(std::make_shared<transformer::Network>(read_decoder_checkpoint(source, settings),
                                                     options)),
      plans(network) {}

Decoder::Decoder(const Source& source, const ModelOptions& options)
    : Decoder(
          std::make_shared<const Parts>(source, read_decoder_settings(source, options), options)) {}

Decoder::Decoder(std::shared_ptr<const Parts> parts)
    : Module(*parts->network), parts_(std::move(parts)) {}

Tensor Decoder::operator()(const Tensor& ids) const {
  if (ids.dim() != 2 || ids.size(1) > context_length()) {
    fail(ErrorKind::shape, "expected ids of [batch, at most {}], got {}", context_length(),
         to_string(ids.spec()));
  }
  const TensorOptions options = {DType::i64, ids.device()};
  const Tensor positions = arange(ids.size(1), options).unsqueeze(0);
  const Tensor length = full({1}, ids.size(1), options);
  return (*parts_->network)({ids, positions, length});
}

const Generation& Decoder::generation() const { return parts_->generation; }
std::int64_t Decoder::context_length() const { return parts_->network->s.context; }
std::int64_t Decoder::vocabulary_size() const { return parts_->network->s.vocabulary; }
PlanCache Decoder::plans() const { return parts_->plans.for_steps(); }

std::vector<Decoder::Projection> Decoder::projections() const {
  std::vector<Projection> all;
  for (const transformer::Component* each : parts_->network->projections()) {
    const Tensor& matrix = each->weight.parameter();
    const std::int64_t out_axis = each->weight.options().transposed ? 1 : 0;
    all.push_back({each->name, matrix.size(1 - out_axis), matrix.size(out_axis)});
  }
  return all;
}

void Decoder::add_adapter(const std::string& projection, const nn::Layer& adapter) const {
  const std::vector<transformer::Component*> all = parts_->network->projections();
  const auto found = std::ranges::find(all, projection, &transformer::Component::name);
  if (found == all.end()) {
    fail(ErrorKind::argument, "the model has no projection '{}'; its first is '{}'", projection,
         all[0]->name);
  }
  transformer::Component& chosen = **found;
  if (chosen.adapter) fail(ErrorKind::argument, "'{}' has an adapter already", projection);
  chosen.adapter.emplace(chosen.module.add("adapter", adapter));
  parts_->plans.clear();
}

}  // namespace weft::models
