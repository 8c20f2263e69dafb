#include <weft/models/text_tasks.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <weft/threads.h>

#include "fail.h"
#include "tasks/parts.h"
#include "tasks/windows.h"

namespace weft::models {
namespace {

/// The probability that each token of a window starts an answer, for `column` 0, or ends it. Only
/// the context competes, and the first token, which stands for no answer.
std::vector<double> span_probabilities(const Encoding& window, const std::vector<float>& logits,
                                       std::size_t column) {
  std::vector<double> values(window.ids.size(), -std::numeric_limits<double>::infinity());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i == 0 || window.sequence_ids[i] == 1) values[i] = logits[2 * i + column];
  }
  const double largest = std::ranges::max(values);
  double total = 0;
  for (double& value : values) total += value = std::exp(value - largest);
  for (double& value : values) value /= total;
  return values;
}

/// The bytes of the words that the tokens from `first` to `last` are part of.
TextRange whole_words(const Encoding& window, std::size_t first, std::size_t last) {
  const auto is_same_word = [&](std::size_t token, std::size_t other) {
    return window.sequence_ids[other] == 1 && window.word_ids[other] == window.word_ids[token];
  };
  while (first > 0 && is_same_word(first, first - 1)) --first;
  while (last + 1 < window.ids.size() && is_same_word(last, last + 1)) ++last;
  return {window.offsets[first].first, window.offsets[last].second};
}

Answer best_answer(std::string_view context, std::span<const Encoding> windows,
                   std::span<const Tensor> logits, const AnswerOptions& options) {
  Answer best;
  double no_answer = 1;  // Its score in the window that is surest of having one.
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const Encoding& window = windows[i];
    if (window.ids.empty()) continue;
    const std::vector<float> values = logits[i].to_vector<float>();
    const std::vector<double> starts = span_probabilities(window, values, 0);
    const std::vector<double> ends = span_probabilities(window, values, 1);
    no_answer = std::min(no_answer, starts[0] * ends[0]);
    const auto longest = static_cast<std::size_t>(options.max_answer_tokens);
    for (std::size_t first = 0; first < starts.size(); ++first) {
      if (window.sequence_ids[first] != 1) continue;
      for (std::size_t last = first; last < ends.size() && last - first < longest; ++last) {
        if (starts[first] * ends[last] <= best.score) continue;
        best.score = starts[first] * ends[last];
        std::tie(best.begin, best.end) = whole_words(window, first, last);
      }
    }
  }
  if (options.allow_no_answer && no_answer > best.score) return {"", 0, 0, no_answer};
  best.text = context.substr(best.begin, best.end - best.begin);
  return best;
}

Encoding windows_of(const Tokenizer& tokenizer, const TextPair& pair, std::int64_t length,
                    std::int64_t overlap) {
  const std::int64_t room = length - std::ssize(tokenizer.tokenize_pair(pair.first, "").ids);
  if (room < 1) {
    fail(ErrorKind::argument,
         "the question '{:.60}' leaves no room for its context in a window of {} tokens",
         pair.first, length);
  }
  return tokenizer.tokenize_pair(pair.first, pair.second,
                                 {.max_length = length,
                                  .truncation = Truncation::only_second,
                                  .stride = std::min(overlap, room / 2)});
}

}  // namespace

Answerer::Answerer(const Source& source, const ModelOptions& options)
    : TextModel(load_with_head(source, Task::question_answering, options)) {}

Answerer Answerer::with_new_head(const Source& source, const ModelOptions& options) {
  return Answerer(load_with_head(source, Task::question_answering, options,
                                 Labels::of_new_head({"LABEL_0", "LABEL_1"})));
}

Answer Answerer::answer(std::string_view question, std::string_view context,
                        const AnswerOptions& options) const {
  return answer_batch({TextPair(question, context)}, options)[0];
}

std::vector<Answer> Answerer::answer_batch(const std::vector<TextPair>& pairs,
                                           const AnswerOptions& options) const {
  if (options.max_answer_tokens < 1 || options.window < 1 || options.overlap < 0) {
    fail(ErrorKind::argument,
         "max_answer_tokens and window must be 1 or more, and overlap 0 or more, but they are {}, "
         "{} and {}",
         options.max_answer_tokens, options.window, options.overlap);
  }
  const std::int64_t length = std::min(options.window, max_length());
  std::vector<Encoding> encodings(pairs.size());
  parallel_for(std::ssize(pairs), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      encodings[i] = windows_of(tokenizer(), pairs[i], length, options.overlap);
  });
  const Windows windows(std::move(encodings), static_cast<const TextEncoderParts&>(parts()).plans);
  std::vector<Answer> answers;
  answers.reserve(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    answers.push_back(
        best_answer(pairs[i].second, windows.tokens_of(i), windows.logits_of(i), options));
  }
  return answers;
}

}  // namespace weft::models
