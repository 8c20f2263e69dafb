#include "networks/transformer/plans.h"

#include <algorithm>

#include <weft/memory.h>
#include <weft/ops/creation.h>

namespace weft::models::transformer {
namespace {

/// A prompt is read so many tokens at a time, which bounds the memory that it takes.
constexpr std::int64_t prompt_chunk = 512;
/// Plans for up to so many tokens are kept. A longer chunk's has an arena of many megabytes, is
/// rarely needed again, and takes little time to make beside the time that it runs.
constexpr std::int64_t few_tokens = 32;
/// There is one for each number of texts and each size that their caches have grown to.
constexpr std::int64_t kept_step_plans = 8;
constexpr std::int64_t kept_prompt_plans = 4;

/// A plan's inputs. The first holds the ids, their positions and their texts' lengths, which so
/// reach a GPU as one: [3, texts, length].
Tensors inputs_from(const std::vector<std::int64_t>& numbers, std::int64_t texts,
                    const Tensors& caches) {
  const Shape shape = {3, texts, std::ssize(numbers) / 3 / texts};
  Tensors inputs = {tensor(numbers, shape, {.device = caches[0].device()})};
  inputs.append(caches);
  return inputs;
}

}  // namespace

Plans::Plans(std::shared_ptr<const Network> network)
    : network_(std::move(network)),
      step_(compile_for(Logits::all, PlanCache({.max_entries = kept_step_plans}))),
      last_of_few_(compile_for(Logits::last, PlanCache({.max_entries = kept_prompt_plans}))),
      all_of_few_(compile_for(Logits::all, last_of_few_.cache())) {}

Compiled<Tensors> Plans::compile_for(Logits wanted, const PlanCache& cache) const {
  const auto run = [network = network_, wanted](const Tensors& inputs) {
    const Tensors rows = inputs[0].unbind();
    const std::span<const Tensor> caches(inputs.data() + 1, inputs.size() - 1);
    const Tensor logits =
        (*network)({rows[0], rows[1], rows[2].select(1, 0), caches, wanted != Logits::all});
    // Without a result, the plan drops all that follows the last layer's keys and values.
    return wanted == Logits::none ? Tensors() : Tensors{logits};
  };
  return compile(run, {.inference = true, .cache = cache});
}

Compiled<Tensors> Plans::for_chunks(std::int64_t length, Logits wanted) const {
  if (length == 1) return step_;
  if (length > few_tokens) return compile_for(wanted, PlanCache());
  return wanted == Logits::all ? all_of_few_ : last_of_few_;
}

Tensor Plans::step(std::span<const std::int64_t> ids, std::span<const std::int64_t> positions,
                   const Tensors& caches) const {
  std::vector<std::int64_t> numbers(ids.begin(), ids.end());
  numbers.insert(numbers.end(), positions.begin(), positions.end());
  for (const std::int64_t position : positions) numbers.push_back(position + 1);
  return step_(inputs_from(numbers, std::ssize(ids), caches))[0].select(1, 0);
}

Tensor Plans::read(std::span<const std::int64_t> ids, std::int64_t position,
                   std::int64_t text_length, const Tensors& caches, bool wants_all) const {
  const std::int64_t count = std::ssize(ids);
  Tensor logits;
  const auto read_chunks = [&](std::int64_t begin, std::int64_t end, Logits wanted) {
    const std::int64_t length = std::min(end - begin, prompt_chunk);
    const Compiled<Tensors> plan = for_chunks(length, wanted);
    for (std::int64_t first = begin; first < end; first += length) {
      std::vector<std::int64_t> numbers(ids.begin() + first, ids.begin() + first + length);
      for (std::int64_t i = 0; i < length; ++i) numbers.push_back(position + first + i);
      numbers.insert(numbers.end(), length, text_length);
      const Tensors results = plan(inputs_from(numbers, 1, caches));
      if (wanted == Logits::none) continue;
      const Tensor rows = results[0].select(0, 0);
      if (!wants_all || length == count) {
        logits = rows;
        continue;
      }
      if (!logits.defined()) logits = empty({count, rows.size(1)}, {rows.dtype(), rows.device()});
      logits.narrow(0, first, length).copy_(rows);
    }
  };

  // The arena of a plan that was not kept would otherwise wait in the allocator's cache.
  const std::int64_t last_chunk = (count - 1) / prompt_chunk * prompt_chunk;
  if (last_chunk > 0) {
    read_chunks(0, last_chunk, wants_all ? Logits::all : Logits::none);
    memory::trim();
  }
  read_chunks(last_chunk, count, wants_all ? Logits::all : Logits::last);
  if (count - last_chunk > few_tokens) memory::trim();
  return logits;
}

void Plans::clear() const {
  step_.cache().clear();
  last_of_few_.cache().clear();
}

}  // namespace weft::models::transformer
