#include "tasks/bart_parts.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <weft/ops.h>

#include "seq2seq/bart_classifier.h"

namespace weft::models {
namespace {

/// Larger batches are no faster, and take more memory.
constexpr std::int64_t bart_batch_tokens = 1024;

struct BartParts : TextModel::Parts {
  explicit BartParts(const Request& request)
      : Parts(request),
        network(request.config, source, request.options, std::ssize(labels.names),
                request.new_labels.has_value()) {
    finish_loading(request, network.max_length(), "BartForSequenceClassification");
  }

  const nn::Module& module() const override { return network; }
  PlanCache plan_cache() const override { return logits.cache(); }

  Tensor forward(const Tensor& ids, const Tensor& is_token, const Tensor&) const override {
    return network(ids, is_token, false);
  }

  /// Cross-attention cannot take packed rows, so texts that are padded to one length go together.
  Tensor text_logits(const std::vector<Encoding>& texts) const override {
    const auto length_of = [&](std::int64_t text) {
      return std::min(text_encoder::padded_length(std::ssize(texts[text].ids)), max_length);
    };
    std::vector<std::int64_t> order(texts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](std::int64_t text) { return std::pair(length_of(text), text); });
    const Device device = network.parameters()[0].device();
    const Tensor result = empty({std::ssize(texts), std::ssize(labels.names)}, {.device = device});
    for (std::span<const std::int64_t> rest = order; !rest.empty();) {
      const std::int64_t length = length_of(rest[0]);
      const std::int64_t alike =
          std::ranges::upper_bound(rest, length, {}, length_of) - rest.begin();
      const std::size_t fitting = std::clamp<std::int64_t>(bart_batch_tokens / length, 1, alike);
      const auto members = rest.first(std::bit_floor(fitting));
      std::vector<Encoding> batch;
      for (const std::int64_t text : members) batch.push_back(texts[text]);
      const PaddedBatch padded =
          tokenizer.pad(batch, {.length = length, .side = PaddingSide::right, .pad_id = 0});
      result.index_copy_(0, tensor(members, {.device = device}),
                         logits(padded.input_ids.to(device), padded.attention_mask.to(device)));
      rest = rest.subspan(members.size());
    }
    return result;
  }

  seq2seq::BartClassifier network;
  Compiled<Tensor> logits = compile(
      [this](const Tensor& ids, const Tensor& mask) {
        return network(ids, mask.to(DType::boolean), true).to(DType::f32);
      },
      {.inference = true, .cache = PlanCache({.shares_scratch = true})});
};

}  // namespace

std::shared_ptr<const TextModel::Parts> load_bart_parts(const TextModel::Parts::Request& request) {
  return std::make_shared<const BartParts>(request);
}

}  // namespace weft::models
