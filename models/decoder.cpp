#include <weft/models/decoder.h>

#include <algorithm>

#include <weft/compile.h>
#include <weft/grad_mode.h>
#include <weft/ops/creation.h>

#include "fail.h"
#include "generation.h"
#include "networks/language_model.h"

namespace weft::models {
namespace {

/// A prompt is read so many tokens at a time, which bounds the memory that it takes.
constexpr std::int64_t prompt_chunk = 512;

/// The rows of `step` are the ids, their positions, their places in `sliding_cache` and the text's
/// length, which so reach a GPU as one.
Tensor read_into_cache(const LanguageModel& model, const Tensor& step, const Tensor& cache,
                       const Tensor& sliding_cache) {
  const Tensor positions = step.select(0, 1);
  const Tensor places = step.select(0, 2);
  const Tensor text_length = step.select(0, 3).select(0, 0);
  const Context context = {positions, text_length, {cache, positions}, {sliding_cache, places}};
  return model.states(step.narrow(0, 0, 1), context).select(0, 0).select(0, -1);
}

std::shared_ptr<LanguageModel> load_network(const Json& config, const Source& source,
                                            const ModelOptions& options) {
  if (!config["is_causal"].flag(true)) config["is_causal"].refuse_as_unsupported();
  return (config["model_type"].text() == "gpt2" ? load_gpt2 : load_llama)(config, source, options);
}

std::string name_of(const Projection& projection, const StateDict& parameters) {
  for (const auto& [name, parameter] : parameters) {
    if (parameter.is_same(projection.weight)) return name.substr(0, name.rfind('.'));
  }
  return {};
}

}  // namespace

struct Decoder::Parts {
  Parts(const Json& config, const Source& source, const ModelOptions& options)
      : generation(config, source), model(load_network(config, source, options)) {}

  Generation generation;
  std::shared_ptr<LanguageModel> model;
  /// The cache is an input, so that one plan serves all sequences of one capacity.
  Compiled<Tensor> next_logits = compile(
      [network = model](const Tensor& step, const Tensor& cache, const Tensor& sliding_cache) {
        return (*network->head)(read_into_cache(*network, step, cache, sliding_cache));
      },
      {.inference = true});
};

Decoder::Decoder(const Source& source, const ModelOptions& options)
    : Decoder(std::make_shared<const Parts>(
          read_config(source, options, {"gpt2", "llama", "mistral", "qwen2"}), source, options)) {}

Decoder::Decoder(std::shared_ptr<const Parts> parts)
    : Module(*parts->model), parts_(std::move(parts)) {}

Tensor Decoder::operator()(const Tensor& ids) const {
  if (ids.dim() != 2 || ids.size(1) > context_length()) {
    fail(ErrorKind::shape, "expected ids of [batch, at most {}], got {}", context_length(),
         to_string(ids.spec()));
  }
  const LanguageModel& model = *parts_->model;
  const Tensor length = full({}, ids.size(1), {DType::i64, ids.device()});
  return (*model.head)(model.states(ids, {arange(ids.size(1), {.device = ids.device()}), length}));
}

Tokens Decoder::generate(const Tokens& prompt, const GenerateOptions& options) const {
  return parts_->generation.run(*this, prompt, options);
}

std::int64_t Decoder::context_length() const { return parts_->model->sizes.context; }
std::int64_t Decoder::vocabulary_size() const { return parts_->model->sizes.vocabulary; }
PlanCache Decoder::plans() const { return parts_->next_logits.cache(); }

std::vector<Decoder::Projection> Decoder::projections() const {
  const StateDict parameters = named_parameters();
  std::vector<Projection> all;
  for (const models::Projection& each : parts_->model->projections()) {
    all.push_back({name_of(each, parameters), each.matrix().size(1), each.matrix().size(0)});
  }
  return all;
}

void Decoder::add_adapter(const std::string& projection, const nn::Layer& adapter) const {
  const StateDict parameters = named_parameters();
  for (models::Projection& each : parts_->model->projections()) {
    if (!parameters.contains(projection + ".weight") ||
        !parameters.at(projection + ".weight").is_same(each.weight))
      continue;
    if (each.is_adapted()) fail(ErrorKind::argument, "'{}' has an adapter already", projection);
    each.adapt(adapter);
    return plans().clear();
  }
  fail(ErrorKind::argument, "the model has no projection '{}'; its first is '{}'", projection,
       projections()[0].name);
}

Sequence::Sequence(const Decoder& decoder, std::int64_t capacity) : decoder_(decoder) {
  const LanguageModel& model = *decoder.parts_->model;
  if (capacity < 1 || capacity > model.sizes.context) {
    fail(ErrorKind::argument, "expected a capacity from 1 to the model's {} tokens, got {}",
         model.sizes.context, capacity);
  }
  const Tensor& weight = model.head->weight;
  const auto cache_for = [&](std::int64_t layers) {
    return empty({layers, 2, 1, model.sizes.shared_heads, capacity, model.sizes.head_features},
                 {weight.dtype(), weight.device()});
  };
  cache_ = cache_for(model.sizes.layers - model.sizes.sliding_layers);
  // It keeps the tokens that have left the window, since `truncate` may go back to any of them.
  sliding_cache_ = cache_for(model.sizes.sliding_layers);
}

std::int64_t Sequence::capacity() const { return cache_.size(4); }

Tensor Sequence::append(const Tokens& tokens) {
  const std::int64_t count = std::ssize(tokens);
  if (count < 1 || count > capacity() - size_) {
    fail(ErrorKind::argument, "a sequence with {} of its {} tokens cannot take {} more", size_,
         capacity(), count);
  }
  for (const std::int64_t token : tokens) {
    if (token < 0 || token >= decoder_.vocabulary_size()) {
      fail(ErrorKind::index, "the token {} is outside the model's vocabulary of {}", token,
           decoder_.vocabulary_size());
    }
  }
  const NoGrad no_grad;
  const LanguageModel& model = *decoder_.parts_->model;
  const std::int64_t window = model.sizes.sliding_layers > 0 ? model.sizes.window : capacity();
  const auto read = [&](std::int64_t first, std::int64_t length, const auto& reader) {
    // Sliding layers get a view of their cache that starts with the first token's window. For one
    // token it always has the same shape, so one plan serves every position.
    const std::int64_t position = size_ + first;
    const std::int64_t start = std::max<std::int64_t>(position - window + 1, 0);
    const std::int64_t seen = std::max(position + length - start, std::min(window, capacity()));
    Tokens rows(tokens.begin() + first, tokens.begin() + first + length);
    for (const std::int64_t place : {position, position - start}) {
      for (std::int64_t i = 0; i < length; ++i) rows.push_back(place + i);
    }
    rows.insert(rows.end(), length, size_ + count);
    return reader(tensor(rows, {4, length}, {.device = cache_.device()}), cache_,
                  sliding_cache_.narrow(4, start, seen));
  };
  Tensor result;
  if (count == 1) {
    result = read(0, 1, decoder_.parts_->next_logits);
  } else {
    // Eagerly, since a plan would pack a second copy of the weights for this one use.
    const auto eagerly = [&](const auto&... inputs) { return read_into_cache(model, inputs...); };
    for (std::int64_t first = 0; first < count; first += prompt_chunk)
      result = read(first, std::min(prompt_chunk, count - first), eagerly);
    result = (*model.head)(result);
  }
  size_ += count;
  return result;
}

void Sequence::truncate(std::int64_t size) {
  if (size < 0 || size > size_)
    fail(ErrorKind::argument, "a sequence of {} tokens cannot be cut to {}", size_, size);
  size_ = size;
}

}  // namespace weft::models
