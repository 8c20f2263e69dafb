// Text encoders with a head, one class for each task. See docs/tasks.md.
//
// `with_new_head` takes the body of any checkpoint, and gives it a last layer with random weights.
// Such a model starts unfrozen, in training mode.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/models/labels.h>
#include <weft/models/text_model.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Gives labels to texts, or to pairs such as a premise and a hypothesis. It drops what exceeds
/// `max_length`, from the longer text of a pair first. Its logits are [batch, labels]. Its network
/// may also be BART.
class TextClassifier : public TextModel {
 public:
  explicit TextClassifier(const Source& source, const ModelOptions& options = {});
  static TextClassifier with_new_head(const Source& source, const std::vector<std::string>& labels,
                                      const ModelOptions& options = {},
                                      ProblemType problem = ProblemType::single_label);

  /// The most likely labels of a text, in order.
  std::vector<Prediction> classify(std::string_view text, std::int64_t count = 5) const;
  /// The same for each of several texts.
  std::vector<std::vector<Prediction>> classify_batch(const std::vector<std::string>& texts,
                                                      std::int64_t count = 5) const;
  /// The same for each of several pairs.
  std::vector<std::vector<Prediction>> classify_pairs(const std::vector<TextPair>& pairs,
                                                      std::int64_t count = 5) const;

  const std::vector<std::string>& labels() const;

 private:
  explicit TextClassifier(std::shared_ptr<const Parts> parts) : TextModel(std::move(parts)) {}
};

/// A text's place in the list that was given, and its score.
struct Ranked {
  std::int64_t index;
  double score;
};

/// A cross-encoder, which scores how well a text answers a query. It drops what exceeds
/// `max_length`, from the longer of the two first. Its logits are [batch, 1].
class Reranker : public TextModel {
 public:
  explicit Reranker(const Source& source, const ModelOptions& options = {});
  static Reranker with_new_head(const Source& source, const ModelOptions& options = {});

  /// A score for each text. As in sentence-transformers it is the sigmoid of the logit, unless the
  /// model's config asks for the logit itself.
  std::vector<double> score(std::string_view query, const std::vector<std::string>& texts) const;
  /// All texts, best first. Equal scores keep their order.
  std::vector<Ranked> rerank(std::string_view query, const std::vector<std::string>& texts) const;

 private:
  explicit Reranker(std::shared_ptr<const Parts> loaded);

  bool uses_sigmoid_;
};

/// A part of a text with a label.
struct Entity {
  std::string label;
  std::string text;
  std::size_t begin;  ///< In bytes, and in Python in characters.
  std::size_t end;
  double score;  ///< The mean probability of its tokens' labels, or of its words'.
};

/// How the labels of tokens become entities: transformers' `aggregation_strategy`.
enum class Aggregation : std::uint8_t {
  none,     ///< Each token is one, and keeps its B- or I-.
  simple,   ///< Neighbouring tokens of one type are joined, until a B- starts the next.
  first,    ///< The same with whole words, each of which has the label of its first token.
  average,  ///< A word has the label that is most likely on average over its tokens.
  max,      ///< A word has the label of its most confident token.
};

struct TagOptions {
  Aggregation aggregation = Aggregation::simple;
};

/// Gives labels to the tokens of a text, as for named entities. A text that exceeds `max_length` is
/// read in overlapping windows. Its logits are [batch, length, labels].
class Tagger : public TextModel {
 public:
  explicit Tagger(const Source& source, const ModelOptions& options = {});
  static Tagger with_new_head(const Source& source, const std::vector<std::string>& labels,
                              const ModelOptions& options = {});

  /// The entities in the order of the text, without those of the label "O".
  std::vector<Entity> tag(std::string_view text, const TagOptions& options = {}) const;
  /// The same for each of several texts.
  std::vector<std::vector<Entity>> tag_batch(const std::vector<std::string>& texts,
                                             const TagOptions& options = {}) const;

  const std::vector<std::string>& labels() const;

 private:
  explicit Tagger(std::shared_ptr<const Parts> parts) : TextModel(std::move(parts)) {}
};

/// A span of a context. It is empty if there is no answer.
struct Answer {
  std::string text;
  std::size_t begin = 0;  ///< In bytes, and in Python in characters.
  std::size_t end = 0;
  double score = 0;  ///< The probability of its start times that of its end.
};

struct AnswerOptions {
  std::int64_t max_answer_tokens = 15;
  /// The tokens that are read at once, with the question. The model's `max_length` bounds it.
  std::int64_t window = 384;
  /// The tokens of the context that neighbouring windows share, up to half of what one has.
  std::int64_t overlap = 128;
  /// The answer is empty if that is more likely, as a model that was trained on SQuAD 2 can say.
  bool allow_no_answer = false;
};

/// Finds the answer to a question in a context of any length. Its logits are [batch, length, 2],
/// for the start and the end of the answer.
class Answerer : public TextModel {
 public:
  explicit Answerer(const Source& source, const ModelOptions& options = {});
  static Answerer with_new_head(const Source& source, const ModelOptions& options = {});

  /// The most likely span, widened to whole words.
  Answer answer(std::string_view question, std::string_view context,
                const AnswerOptions& options = {}) const;
  /// The same for each of several pairs of a question and a context.
  std::vector<Answer> answer_batch(const std::vector<TextPair>& pairs,
                                   const AnswerOptions& options = {}) const;

 private:
  explicit Answerer(std::shared_ptr<const Parts> parts) : TextModel(std::move(parts)) {}
};

}  // namespace weft::models

#pragma GCC visibility pop
