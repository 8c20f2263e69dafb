#include "networks/text_encoder/plans.h"

#include <algorithm>

#include <weft/grad_mode.h>
#include <weft/ops.h>
#include <weft/threads.h>

namespace weft::models::text_encoder {
namespace {

/// On the CPU a batch is one row, short enough for its activations to stay in the caches.
constexpr PackingLimits cpu_limits = {.row_tokens = 256, .batch_tokens = 0};
/// A GPU scores all pairs of a row's tokens and masks those of different texts, so its rows are
/// short and many.
constexpr PackingLimits gpu_limits = {.row_tokens = 128, .batch_tokens = 16384};
/// Enough for each `padded_length` up to 8,192.
constexpr std::int64_t kept_plans = 40;

TokenPlaces places_in(const PackedBatch& batch, const std::vector<Encoding>& texts, Device device) {
  const std::int64_t size = batch.rows * batch.length;
  const std::int64_t count = std::ssize(batch.texts);
  Tokens numbers(3 * size);
  std::fill_n(numbers.begin(), size, count);
  for (std::int64_t member = 0; member < count; ++member) {
    const auto& [text, start] = batch.texts[member];
    const std::int64_t length = std::ssize(texts[text].ids);
    for (std::int64_t i = 0; i < length; ++i) {
      numbers[start + i] = member;
      numbers[size + start + i] = i;
      numbers[2 * size + start + i] = length;
    }
  }
  const Tensors three = tensor(numbers, {3, size}, {.device = device}).unbind();
  return {count, three[0], three[1], three[2]};
}

}  // namespace

Plans::Plans(const Network& network)
    : network_(network),
      states_(compile(
          [&network](const Tensor& numbers) {
            const Tensors four = numbers.unbind();
            return network.states({.ids = four[0],
                                   .types = four[1],
                                   .positions = four[2],
                                   .segments = four[3],
                                   .is_inference = true});
          },
          {.inference = true,
           .cache = PlanCache({.max_entries = kept_plans, .shares_scratch = true})})) {}

std::vector<PackedBatch> Plans::batches_of(const std::vector<Encoding>& texts) const {
  std::vector<std::int64_t> lengths;
  lengths.reserve(texts.size());
  for (const Encoding& text : texts) lengths.push_back(std::ssize(text.ids));
  return pack(lengths, network_.device().is_cpu() ? cpu_limits : gpu_limits);
}

Tensor Plans::run(const PackedBatch& batch, const std::vector<Encoding>& texts) const {
  const Settings& s = network_.s;
  const std::int64_t size = batch.rows * batch.length;
  // The ids, types, positions and segments reach a GPU as one tensor.
  Tokens numbers(4 * size);
  std::fill_n(numbers.begin() + 3 * size, size, -1);
  for (const auto& [text, start] : batch.texts) {
    const Encoding& tokens = texts[text];
    std::int64_t position = s.first_position();
    for (std::int64_t i = 0; i < std::ssize(tokens.ids); ++i) {
      const bool is_skipped = s.skips_padding && tokens.ids[i] == s.padding_id;
      numbers[start + i] = tokens.ids[i];
      if (s.types > 1 && !tokens.type_ids.empty()) numbers[size + start + i] = tokens.type_ids[i];
      numbers[2 * size + start + i] = is_skipped ? tokens.ids[i] : position++;
      numbers[3 * size + start + i] = text;
    }
  }
  return states_(tensor(numbers, {4, batch.rows, batch.length}, {.device = network_.device()}));
}

void Plans::for_each(std::int64_t batches, const std::function<void(std::int64_t)>& visit) const {
  const NoGrad no_grad;
  // Threads that each run whole batches never wait for one another. Last batches that would leave
  // half of the threads idle run one by one instead, each on all threads.
  const std::int64_t last = batches % num_threads();
  std::int64_t side_by_side = 2 * last > num_threads() ? batches : batches - last;
  if (!network_.device().is_cpu()) side_by_side = 0;
  parallel_for(side_by_side, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t batch = begin; batch < end; ++batch) visit(batch);
  });
  for (std::int64_t batch = side_by_side; batch < batches; ++batch) visit(batch);
}

Tensor Plans::for_texts(const std::vector<Encoding>& texts, const Summarize& summarize) const {
  std::vector<PackedBatch> batches = batches_of(texts);
  // Without texts, a batch of padding gives the result its width.
  if (batches.empty()) batches.push_back({1, padded_length(0), {}});
  const Device device = network_.device();
  Tensors rows(batches.size());
  for_each(std::ssize(batches), [&](std::int64_t i) {
    rows[i] = summarize(run(batches[i], texts), places_in(batches[i], texts, device));
  });
  std::vector<std::int64_t> row_of_text(texts.size());
  std::int64_t row = 0;
  for (const PackedBatch& batch : batches) {
    for (const PackedText& each : batch.texts) row_of_text[each.text] = row++;
  }
  return gather_rows(cat(rows, 0), row_of_text);
}

std::vector<Tensor> Plans::token_logits(const std::vector<Encoding>& texts) const {
  const std::vector<PackedBatch> batches = batches_of(texts);
  std::vector<Tensor> results(texts.size());
  for_each(std::ssize(batches), [&](std::int64_t i) {
    const Tensor logits =
        network_.logits(run(batches[i], texts), true).flatten(0, 1).to(DType::f32).to(Device());
    for (const auto& [text, start] : batches[i].texts)
      results[text] = logits.narrow(0, start, std::ssize(texts[text].ids));
  });
  return results;
}

}  // namespace weft::models::text_encoder
