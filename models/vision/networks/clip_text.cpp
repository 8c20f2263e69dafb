#include "vision/networks/clip_text.h"

#include <algorithm>

#include <weft/grad_mode.h>
#include <weft/ops.h>

#include "fail.h"
#include "networks/text_encoder/packing.h"
#include "vision/batches.h"
#include "vision/networks/transformer.h"

namespace weft::models::vision {
namespace {

constexpr std::int64_t default_text_width = 512;
/// Early configs give this as the end token's id, which really is the vocabulary's highest.
constexpr std::int64_t wrong_end_token = 2;

constexpr text_encoder::PackingLimits cpu_packing = {.row_tokens = 512, .batch_tokens = 0};
constexpr text_encoder::PackingLimits gpu_packing = {.row_tokens = 128, .batch_tokens = 16384};

}  // namespace

ClipText::ClipText(const nn::Module& root, const Json& config, std::int64_t features)
    : ClipText(root, clip_tower_config(config, "text"),
               clip_tower_config(config, "text")["hidden_size"].integer(1, max_width,
                                                                        default_text_width),
               features) {}

ClipText::ClipText(const nn::Module& root, const Json& tower, std::int64_t width,
                   std::int64_t features)
    : end_token_(tower["eos_token_id"].integer(0, max_rows, 49407)),
      tokens_(add_at(root, "text_model.embeddings.token_embedding",
                     nn::Embedding(tower["vocab_size"].integer(1, max_rows, 49408), width))),
      positions_(
          add_at(root, "text_model.embeddings.position_embedding",
                 nn::Embedding(tower["max_position_embeddings"].integer(2, max_rows, 77), width))),
      layers_(add_clip_layers(module_at(root, "text_model"), tower, default_text_width, true)),
      final_norm_(add_at(root, "text_model.final_layer_norm",
                         make_norm(width, {.eps = tower["layer_norm_eps"].positive(1e-5)}))),
      projection_(add_at(root, "text_projection", nn::Linear(width, features, {.bias = false}))),
      packed_states_(compile(
          [this](const Tensor& numbers) {
            const Tensors three = numbers.unbind();
            return states(three[0], three[1], {.segments = three[2], .is_inference = true});
          },
          {.inference = true, .cache = PlanCache({.shares_scratch = true})})) {}

Tensor ClipText::states(const Tensor& ids, const Tensor& positions,
                        const LayerInputs& inputs) const {
  Tensor x = tokens_(ids) + positions_(positions);
  for (const TransformerLayer& layer : layers_) x = layer(x, inputs);
  return x;
}

Tensor ClipText::operator()(const Tensor& ids) const {
  if (ids.dim() != 2 || ids.size(1) < 1 || ids.size(1) > max_length()) {
    fail(ErrorKind::shape, "expected ids of [batch, length] with a length from 1 to {}, got {}",
         max_length(), to_string(ids.spec()));
  }
  const Tensor places = arange(ids.size(1), {DType::i64, ids.device()});
  // A row that was cut off before its end token ends at its last place.
  const Tensor ends = end_token_ == wrong_end_token
                          ? argmax(ids, 1)
                          : amin(where(ids == end_token_, places, ids.size(1) - 1), 1);
  const Tensor last = take_along_dim(states(ids, places, {}), ends.unsqueeze(1).unsqueeze(2), 1);
  return projection_(final_norm_(last.squeeze(1)));
}

Tensor ClipText::features_of(const std::vector<Tokens>& texts) const {
  const NoGrad no_grad;
  const Device device = projection_.weight.device();
  if (texts.empty()) return (*this)(zeros({1, 1}, {DType::i64, device})).narrow(0, 0, 0);
  std::vector<std::int64_t> lengths;
  lengths.reserve(texts.size());
  for (const Tokens& text : texts) lengths.push_back(std::ssize(text));
  const std::vector<text_encoder::PackedBatch> batches =
      text_encoder::pack(lengths, device.is_cpu() ? cpu_packing : gpu_packing);

  const Tensor rows = run_batches(std::ssize(batches), device, [&](std::int64_t number) {
    const text_encoder::PackedBatch& batch = batches[number];
    const std::int64_t size = batch.rows * batch.length;
    Tokens numbers(3 * size);
    std::fill_n(numbers.begin() + 2 * size, size, -1);
    std::vector<std::int64_t> ends;
    for (const auto& [text, start] : batch.texts) {
      for (std::int64_t i = 0; i < lengths[text]; ++i) {
        numbers[start + i] = texts[text][i];
        numbers[size + start + i] = i;
        numbers[2 * size + start + i] = text;
      }
      ends.push_back(start + lengths[text] - 1);
    }
    const Tensor packed = tensor(numbers, {3, batch.rows, batch.length}, {.device = device});
    return projection_(final_norm_(gather_rows(packed_states_(packed).flatten(0, 1), ends)));
  });

  std::vector<std::int64_t> row_of_text(texts.size());
  std::int64_t row = 0;
  for (const text_encoder::PackedBatch& batch : batches) {
    for (const text_encoder::PackedText& each : batch.texts) row_of_text[each.text] = row++;
  }
  return gather_rows(rows, row_of_text);
}

}  // namespace weft::models::vision
