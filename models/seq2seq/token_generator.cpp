// A batch has a row for each beam of each text, and all rows are at one position. The caches and
// the memory are inputs of the plans, and come in few sizes, so that few plans serve all.

#include <weft/models/token_generator.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include <weft/compile.h>
#include <weft/grad_mode.h>
#include <weft/models/loading.h>
#include <weft/ops/creation.h>
#include <weft/ops/indexing.h>

#include "beam_search.h"
#include "fail.h"
#include "generation.h"

namespace weft::models {
namespace {

constexpr std::int64_t first_room = 32;
constexpr std::int64_t room_growth = 4;
/// A prompt is read so many tokens at a time, which bounds the memory that it takes.
constexpr std::size_t prompt_piece = 256;
constexpr std::int64_t kept_generator_plans = 64;

std::int64_t room_for(std::int64_t tokens) {
  std::int64_t room = first_room;
  while (room < tokens) room *= room_growth;
  return room;
}

void require_layout(const CacheLayout& layout) {
  const auto require = [](const char* name, std::int64_t value, std::int64_t most) {
    if (value < 1 || value > most)
      fail(ErrorKind::argument, "the cache's {} must be from 1 to {}, got {}", name, most, value);
  };
  require("layers", layout.layers, max_layers);
  require("heads", layout.heads, max_width);
  require("head_features", layout.head_features, max_width);
  require("context_length", layout.context_length, max_rows);
}

/// The dtype that a model computes in, and its device.
TensorOptions place_of(const nn::Module& model) {
  const Tensors parameters = model.parameters();
  if (parameters.empty()) fail(ErrorKind::argument, "the model has no parameters");
  return {nn::Weight(parameters[0]).dtype(), parameters[0].device()};
}

bool has_quantized_weights(const nn::Module& model) {
  return std::ranges::any_of(model.named_weights(), [](const auto& entry) {
    const std::optional<QuantizedTensor> stored = entry.second.quantized();
    return stored && !is_floating_point(stored->data().dtype());
  });
}

}  // namespace

struct TokenGenerator::Parts {
  Generation generation;
  nn::Module model;
  CacheLayout layout;
  /// It takes the ids, their positions, each layer's cache, and then the memory and its lengths.
  Compiled<Tensor> read;
};

/// The state of one batch.
class TokenGenerator::Rows {
 public:
  Rows(const Parts& parts, Memory memory, std::int64_t beams)
      : parts_(&parts), place_(place_of(parts.model)), memory_(std::move(memory)), beams_(beams) {}

  /// Gives all rows the same prompt, and returns the logits after it.
  Tensor read_prompt(std::span<const std::int64_t> prompt) {
    if (prompt.empty()) fail(ErrorKind::argument, "the prompt is empty");
    Tensor logits;
    for (std::size_t first = 0; first < prompt.size(); first += prompt_piece) {
      const auto piece = prompt.subspan(first, std::min(prompt_piece, prompt.size() - first));
      Tokens ids;
      for (std::int64_t row = 0; row < count(); ++row)
        ids.insert(ids.end(), piece.begin(), piece.end());
      logits = read(ids);
    }
    return logits;
  }

  /// Reads equally many further tokens for each row. The logits are on the CPU.
  Tensor read(const Tokens& ids) {
    const std::int64_t length = std::ssize(ids) / count();
    make_room(size_ + length);
    Tokens positions(length);
    std::iota(positions.begin(), positions.end(), size_);
    Tensors inputs = {tensor(ids, {count(), length}, {.device = place_.device}),
                      tensor(positions, {1, length}, {.device = place_.device})};
    inputs.append(caches_);
    inputs.append(memory_.keys_values_);
    if (memory_.lengths_.defined()) inputs.push_back(memory_.lengths_);
    size_ += length;
    return parts_->read(inputs).to(Device());
  }

  /// There is one for each text of the memory, and all have one prompt.
  void run_to_end(std::span<Continuation> texts) {
    for (Continuation& text : texts) members_.push_back({&text, BeamSearch(text)});
    advance(read_prompt(texts[0].tokens()));
    while (!std::ranges::all_of(texts, &Continuation::is_finished)) {
      drop_finished();
      advance(read(newest()));
    }
  }

 private:
  struct Member {
    Continuation* text;
    BeamSearch search;  ///< Unused with one beam.
  };

  std::int64_t count() const { return memory_.texts() * beams_; }

  void advance(const Tensor& logits) {
    for (std::int64_t place = 0; place < std::ssize(members_); ++place) {
      auto& [text, search] = members_[place];
      if (text->is_finished()) continue;
      if (beams_ == 1) {
        text->advance(logits.select(0, place));
        continue;
      }
      const std::int64_t first = place * beams_;
      for (const auto [from, to] : search.advance(logits.narrow(0, first, beams_)))
        copy_row(first + from, first + to);
    }
  }

  Tokens newest() const {
    Tokens ids;
    for (const auto& [text, search] : members_) {
      const Tokens own = beams_ == 1 ? Tokens{text->tokens().back()} : search.newest();
      ids.insert(ids.end(), own.begin(), own.end());
    }
    return ids;
  }

  void copy_row(std::int64_t from, std::int64_t to) const {
    for (const Tensor& cache : caches_) {
      const Tensor used = cache.narrow(3, 0, size_);
      used.select(1, to).copy_(used.select(1, from));
    }
  }

  /// Each number of rows needs a plan of its own. So finished texts keep their rows until the rest
  /// fit in a smaller power of two.
  void drop_finished() {
    std::vector<std::int64_t> places(members_.size());
    std::iota(places.begin(), places.end(), 0);
    const auto finished = std::ranges::partition(
        places, [&](std::int64_t place) { return !members_[place].text->is_finished(); });
    const std::size_t kept = std::bit_ceil(places.size() - finished.size());
    if (kept >= places.size()) return;
    places.resize(kept);

    const Tensor index = tensor(places, {.device = place_.device});
    for (Tensor& cache : caches_)
      cache = index_select(cache.unflatten(1, {memory_.texts(), beams_}), 1, index).flatten(1, 2);
    for (Tensor& stored : memory_.keys_values_) stored = index_select(stored, 0, index);
    memory_.lengths_ = index_select(memory_.lengths_, 0, index);
    std::vector<Member> members;
    members.reserve(kept);
    for (const std::int64_t place : places) members.push_back(std::move(members_[place]));
    members_ = std::move(members);
  }

  void make_room(std::int64_t size) {
    const CacheLayout& layout = parts_->layout;
    if (size > layout.context_length) {
      fail(ErrorKind::argument, "the text has {} tokens, and the model sees at most {}", size,
           layout.context_length);
    }
    if (!caches_.empty() && caches_[0].size(3) >= size) return;
    const std::int64_t room = std::min(room_for(size), layout.context_length);
    caches_.resize(layout.layers);
    for (Tensor& cache : caches_) {
      const Tensor larger = zeros({2, count(), layout.heads, room, layout.head_features}, place_);
      if (size_ > 0) larger.narrow(3, 0, size_).copy_(cache.narrow(3, 0, size_));
      cache = larger;
    }
  }

  const Parts* parts_;
  TensorOptions place_;
  Memory memory_;
  std::int64_t beams_;
  std::vector<Member> members_;
  Tensors caches_;
  std::int64_t size_ = 0;
};

TokenGenerator::TokenGenerator(const Source& source, const nn::Module& model,
                               const CacheLayout& layout, Network network) {
  require_layout(layout);
  if (!network) fail(ErrorKind::argument, "the network is an empty function");
  const auto read = [network = std::move(network), layers = layout.layers](const Tensors& inputs) {
    const std::span<const Tensor> all(inputs.data(), inputs.size());
    const std::span<const Tensor> rest = all.subspan(2 + layers);
    KvCache cache(inputs[1], all.subspan(2, layers), rest.first(rest.size() / 2 * 2),
                  rest.empty() ? Tensor() : rest.back());
    Tensor logits = network(inputs[0], cache);
    if (!logits.defined() || logits.dim() != 2 || logits.size(0) != inputs[0].size(0)) {
      fail(ErrorKind::shape, "the network must give logits of [{}, vocabulary], but gave {}",
           inputs[0].size(0), logits.defined() ? to_string(logits.spec()) : "no tensor");
    }
    // A layer that went around the cache would see no earlier token.
    if (std::cmp_not_equal(cache.next_layer_, layers)) {
      fail(ErrorKind::argument, "the network used the cache in {} of its {} layers",
           cache.next_layer_, layers);
    }
    return logits;
  };
  const PlanCache plans({.max_entries = kept_generator_plans, .shares_scratch = true});
  const Compiled<Tensor> compiled = compile(read, {.inference = true, .cache = plans});
  parts_ = std::make_shared<const Parts>(Parts{Generation(source), model, layout, compiled});
}

Memory TokenGenerator::remember(const std::vector<std::int64_t>& lengths,
                                const std::function<Tensors(std::int64_t)>& project) const {
  if (lengths.empty() || std::ranges::min(lengths) < 1)
    fail(ErrorKind::argument, "a memory needs at least one text, and no empty one");
  const NoGrad no_grad;
  TensorOptions place = place_of(parts_->model);
  // Each token reads all of it, and a quantized model has rounded far more already.
  if (place.dtype == DType::f32 && has_quantized_weights(parts_->model)) place.dtype = DType::f16;
  const std::int64_t longest = std::ranges::max(lengths);
  const auto room = std::max(first_room, std::int64_t(std::bit_ceil(std::uint64_t(longest))));
  Memory memory;
  memory.lengths_ = tensor(lengths, {.device = place.device});
  for (std::int64_t layer = 0; layer < parts_->layout.layers; ++layer) {
    const Tensors two = project(layer);
    if (two.size() != 2)
      fail(ErrorKind::argument, "expected keys and values, got {} tensors", two.size());
    for (const Tensor& given : two) {
      if (given.dim() != 4 || given.size(0) != memory.texts() || given.size(2) < longest) {
        fail(ErrorKind::shape, "expected keys and values of [{}, heads, {}, features], got {}",
             memory.texts(), longest, to_string(given.spec()));
      }
      const Tensor stored = empty({given.size(0), given.size(1), room, given.size(3)}, place);
      stored.narrow(2, 0, longest).copy_(given.narrow(2, 0, longest).to(stored.dtype()));
      memory.keys_values_.push_back(stored);
    }
  }
  return memory;
}

GenerateResult TokenGenerator::complete(const Tokens& prompt,
                                        const GenerateOptions& options) const {
  const Tokens& start = prompt.empty() ? parts_->generation.start() : prompt;
  return run({}, start, options, /*continues_text=*/true)[0];
}

std::vector<GenerateResult> TokenGenerator::complete_each(const Memory& memory,
                                                          const Tokens& prompt,
                                                          const GenerateOptions& options) const {
  return run(memory, prompt, options, /*continues_text=*/false);
}

std::vector<GenerateResult> TokenGenerator::run(const Memory& memory, const Tokens& prompt,
                                                const GenerateOptions& options,
                                                bool continues_text) const {
  const GenerateOptions settings = parts_->generation.with_defaults(options, std::ssize(prompt));
  std::vector<Continuation> texts;
  texts.reserve(memory.texts());
  for (std::int64_t i = 0; i < memory.texts(); ++i) {
    texts.emplace_back(
        prompt, settings, parts_->layout.context_length,
        continues_text ? Continuation::Text::continued : Continuation::Text::separate);
  }
  if (!texts[0].is_finished()) Rows(*parts_, memory, *settings.search.beams).run_to_end(texts);
  std::vector<GenerateResult> results;
  results.reserve(texts.size());
  for (const Continuation& text : texts) results.push_back(text.result());
  return results;
}

Tensor TokenGenerator::logits_after(const Tokens& prompt, const Memory& memory) const {
  return Rows(*parts_, memory, 1).read_prompt(prompt);
}

std::optional<std::int64_t> TokenGenerator::default_max_tokens(std::int64_t prompt_size) const {
  return parts_->generation.max_tokens(prompt_size);
}

std::int64_t TokenGenerator::beams_for(const GenerateOptions& options) const {
  const GenerateOptions settings = parts_->generation.with_defaults(options, 1);
  check_generation(settings);
  return *settings.search.beams;
}

PlanCache TokenGenerator::plans() const { return parts_->read.cache(); }

}  // namespace weft::models
