#include <weft/models/text_tasks.h>

#include "tasks/parts.h"

namespace weft::models {

TextClassifier::TextClassifier(const Source& source, const ModelOptions& options)
    : TextModel(load_with_head(source, Task::text_classification, options)) {}

TextClassifier TextClassifier::with_new_head(const Source& source,
                                             const std::vector<std::string>& labels,
                                             const ModelOptions& options, ProblemType problem) {
  return TextClassifier(load_with_head(source, Task::text_classification, options,
                                       Labels::of_new_head(labels, problem)));
}

std::vector<Prediction> TextClassifier::classify(std::string_view text, std::int64_t count) const {
  const Encoding tokens = tokenizer().tokenize(text, {.max_length = max_length()});
  return parts().labels.most_likely(parts().text_logits({tokens}), count)[0];
}

std::vector<std::vector<Prediction>> TextClassifier::classify_batch(
    const std::vector<std::string>& texts, std::int64_t count) const {
  const auto tokens = tokenizer().tokenize_batch(texts, {.max_length = max_length()});
  return parts().labels.most_likely(parts().text_logits(tokens), count);
}

std::vector<std::vector<Prediction>> TextClassifier::classify_pairs(
    const std::vector<TextPair>& pairs, std::int64_t count) const {
  const auto tokens = tokenizer().tokenize_pairs(pairs, {.max_length = max_length()});
  return parts().labels.most_likely(parts().text_logits(tokens), count);
}

const std::vector<std::string>& TextClassifier::labels() const { return parts().labels.names; }

}  // namespace weft::models
