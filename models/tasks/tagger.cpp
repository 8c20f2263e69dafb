#include <weft/models/text_tasks.h>

#include <algorithm>
#include <span>

#include <weft/ops/activation.h>

#include "tasks/parts.h"
#include "tasks/windows.h"

namespace weft::models {
namespace {

/// A token, or a whole word, with the probability of each label.
struct LabelledRange {
  TextRange range;
  std::int64_t word;
  std::vector<float> probabilities;

  float confidence() const { return std::ranges::max(probabilities); }
};

/// The tokens of a text, from its windows and their logits. One that two windows share is taken
/// from that in which it is further from the edge.
std::vector<LabelledRange> labelled_tokens(std::span<const Encoding> windows,
                                           std::span<const Tensor> logits, std::int64_t overlap) {
  std::vector<LabelledRange> tokens;
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const Encoding& window = windows[i];
    const std::vector<float> probabilities = softmax(logits[i], 1).to_vector<float>();
    const std::int64_t labels = logits[i].size(1);
    std::int64_t skipped = i == 0 ? 0 : overlap / 2;
    if (i > 0) tokens.resize(tokens.size() - (overlap - skipped));
    for (std::int64_t token = 0; token < std::ssize(window.ids); ++token) {
      if (window.sequence_ids[token] < 0 || skipped-- > 0) continue;
      const auto first = probabilities.begin() + token * labels;
      tokens.push_back({window.offsets[token], window.word_ids[token], {first, first + labels}});
    }
  }
  return tokens;
}

std::vector<LabelledRange> labelled_words(const std::vector<LabelledRange>& tokens,
                                          Aggregation aggregation) {
  std::vector<LabelledRange> words;
  for (auto first = tokens.begin(); first != tokens.end();) {
    const auto end = std::find_if(
        first, tokens.end(), [&](const LabelledRange& token) { return token.word != first->word; });
    LabelledRange word = aggregation == Aggregation::max
                             ? *std::ranges::max_element(first, end, {}, &LabelledRange::confidence)
                             : *first;
    word.range = {first->range.first, std::prev(end)->range.second};
    if (aggregation == Aggregation::average) {
      for (std::size_t label = 0; label < word.probabilities.size(); ++label) {
        float total = 0;
        for (auto token = first; token != end; ++token) total += token->probabilities[label];
        word.probabilities[label] = total / static_cast<float>(end - first);
      }
    }
    words.push_back(std::move(word));
    first = end;
  }
  return words;
}

std::vector<Entity> entities_in(std::string_view text, const std::vector<LabelledRange>& parts,
                                const std::vector<std::string>& labels, bool joins) {
  std::vector<Entity> entities;
  double joined = 0;  // The parts in the last entity.
  for (const LabelledRange& part : parts) {
    const auto best = std::ranges::max_element(part.probabilities);
    const std::string& label = labels[best - part.probabilities.begin()];
    const bool begins = label.starts_with("B-");
    const std::string type = joins && (begins || label.starts_with("I-")) ? label.substr(2) : label;
    if (!joins || begins || entities.empty() || entities.back().label != type) {
      entities.push_back({type, "", part.range.first, part.range.second, 0});
      joined = 0;
    }
    Entity& entity = entities.back();
    entity.end = std::max(entity.end, part.range.second);
    entity.score += (*best - entity.score) / ++joined;
  }
  std::erase_if(entities, [](const Entity& entity) { return entity.label == "O"; });
  for (Entity& entity : entities)
    entity.text = text.substr(entity.begin, entity.end - entity.begin);
  return entities;
}

}  // namespace

Tagger::Tagger(const Source& source, const ModelOptions& options)
    : TextModel(load_with_head(source, Task::token_classification, options)) {}

Tagger Tagger::with_new_head(const Source& source, const std::vector<std::string>& labels,
                             const ModelOptions& options) {
  return Tagger(
      load_with_head(source, Task::token_classification, options, Labels::of_new_head(labels)));
}

std::vector<Entity> Tagger::tag(std::string_view text, const TagOptions& options) const {
  return tag_batch({std::string(text)}, options)[0];
}

std::vector<std::vector<Entity>> Tagger::tag_batch(const std::vector<std::string>& texts,
                                                   const TagOptions& options) const {
  const std::int64_t overlap = max_length() / 4;
  const Windows windows(
      tokenizer().tokenize_batch(texts, {.max_length = max_length(), .stride = overlap}),
      static_cast<const TextEncoderParts&>(parts()).plans);
  const Aggregation aggregation = options.aggregation;
  std::vector<std::vector<Entity>> results;
  results.reserve(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    auto ranges = labelled_tokens(windows.tokens_of(i), windows.logits_of(i), overlap);
    if (aggregation != Aggregation::none && aggregation != Aggregation::simple)
      ranges = labelled_words(ranges, aggregation);
    results.push_back(entities_in(texts[i], ranges, labels(), aggregation != Aggregation::none));
  }
  return results;
}

const std::vector<std::string>& Tagger::labels() const { return parts().labels.names; }

}  // namespace weft::models
