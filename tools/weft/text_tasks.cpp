// The commands that run a text encoder: embed, rerank, classify, tag and answer.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include <weft/json.h>
#include <weft/models.h>

#include "bulk.h"
#include "commands.h"
#include "console.h"
#include "results.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

/// An argument "-" is all of the standard input, as one text.
BulkArguments with_input_for_dash(BulkArguments arguments) {
  if (std::ranges::count(arguments.items, "-") > 1)
    throw std::runtime_error("only one text can come from the standard input");
  for (std::string& text : arguments.items) text = text_or_input(text);
  return arguments;
}

/// It is the same for all items, so a fault in it must not be reported for each of them.
std::string checked_query(const std::string& argument, std::string_view name,
                          const BulkArguments& texts) {
  const bool texts_need_input = texts.items.empty() ? texts.input.empty() || texts.input == "-"
                                                    : std::ranges::count(texts.items, "-") > 0;
  if (argument == "-" && texts_need_input) {
    throw std::runtime_error(
        fmt::format("{} and the texts cannot both come from the standard input", name));
  }
  std::string query = text_or_input(argument);
  if (!json::try_quote(query)) throw std::runtime_error(fmt::format("{} is not UTF-8", name));
  return query;
}

void note_truncation(Result& result, const TextModel& model, bool is_truncated) {
  if (!is_truncated) return;
  result.note =
      fmt::format("is truncated, since the model reads only {} tokens", model.max_length());
}

std::vector<TextPair> pairs_of(const std::vector<Item>& items) {
  std::vector<TextPair> pairs;
  pairs.reserve(items.size());
  for (const Item& item : items) pairs.emplace_back(item.text, item.second);
  return pairs;
}

/// Gives the members for parts of a text. Programs that read JSON count characters, and so do
/// these. It counts on from the last part, so that all parts of a long text take linear time.
class SpanMembers {
 public:
  explicit SpanMembers(std::string_view text) : text_(text) {}

  std::string of(std::size_t begin, std::size_t end, double score) {
    start_ += begin < begin_ ? -characters(begin, begin_) : characters(begin_, begin);
    begin_ = begin;
    return fmt::format(R"("start": {}, "end": {}, "score": {:.7g})", start_,
                       start_ + characters(begin, end), score);
  }

 private:
  std::int64_t characters(std::size_t begin, std::size_t end) const {
    return std::ranges::count_if(text_.substr(begin, end - begin),
                                 [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  std::string_view text_;
  std::size_t begin_ = 0;   // Of the last part, in bytes.
  std::int64_t start_ = 0;  // The same in characters.
};

Result entities_result(const std::vector<Entity>& entities, std::string_view text) {
  Result result;
  std::string list;
  SpanMembers members(text);
  for (const Entity& each : entities) {
    result.plain += scored_line(each.score, each.label + "  " + each.text);
    list += fmt::format(R"({}{{"label": {}, "text": {}, {}}})", list.empty() ? "" : ", ",
                        json::quote(each.label), json::quote(each.text),
                        members.of(each.begin, each.end, each.score));
  }
  result.json = R"("entities": [)" + list + ']';
  return result;
}

Aggregation aggregation_named(const std::string& name) {
  if (name == "none") return Aggregation::none;
  if (name == "simple") return Aggregation::simple;
  if (name == "first") return Aggregation::first;
  if (name == "average") return Aggregation::average;
  if (name == "max") return Aggregation::max;
  throw std::runtime_error("--aggregation is '" + name +
                           "', and should be none, simple, first, average or max");
}

void embed_texts(const ModelArguments& model, const BulkArguments& texts) {
  const auto encoder = load_as_asked<Encoder>(model);
  warn_of_image_path(texts);
  // The encoder refuses a cross-encoder only when it embeds. That must not happen for each line.
  encoder.embed({});
  if (encoder.drops_head())
    std::cerr << "the model's classification head is left out, so these are not its scores\n";
  const auto embed = [&](const std::vector<Item>& items) {
    std::vector<Result> results = embedding_results(encoder.embed(texts_of(items)));
    for (std::size_t i = 0; i < items.size(); ++i)
      note_truncation(results[i], encoder, encoder.truncates(items[i].text));
    return results;
  };
  run_in_bulk(with_input_for_dash(texts), embed, {.placeholder = "null"});
}

void classify_texts(const ModelArguments& model, const BulkArguments& texts,
                    const ClassifyArguments& arguments) {
  const auto classifier = load_as_asked<TextClassifier>(model);
  warn_of_image_path(texts);
  const bool are_pairs = arguments.are_pairs;
  const auto classify = [&](const std::vector<Item>& items) {
    const auto labels = are_pairs ? classifier.classify_pairs(pairs_of(items), arguments.top)
                                  : classifier.classify_batch(texts_of(items), arguments.top);
    std::vector<Result> results;
    for (const Item& item : items) {
      results.push_back(labels_result(labels[results.size()]));
      note_truncation(results.back(), classifier,
                      are_pairs ? classifier.truncates(item.text, item.second)
                                : classifier.truncates(item.text));
    }
    return results;
  };
  run_in_bulk(with_input_for_dash(texts), classify,
              {.second_noun = are_pairs ? "second_text" : "",
               .gives_lists = true,
               .skips_blank_lines = are_pairs});
}

}  // namespace

void embed_items(const ModelArguments& model, const BulkArguments& items, bool are_texts) {
  if (!is_for_images(model)) return embed_texts(model, items);
  are_texts ? embed_captions(model, with_input_for_dash(items)) : embed_images(model, items);
}

void classify_items(const ModelArguments& model, const BulkArguments& items,
                    const ClassifyArguments& arguments) {
  if (arguments.top < 1) throw std::runtime_error("--top must be at least 1");
  if (!is_for_images(model)) return classify_texts(model, items, arguments);
  if (arguments.are_pairs) throw std::runtime_error("--pairs is for texts, and not for images");
  classify_images(model, items, arguments.top);
}

void rerank_texts(const ModelArguments& model, const BulkArguments& texts,
                  const RerankArguments& arguments) {
  const std::string query = checked_query(arguments.query, "QUERY", texts);
  const auto reranker = load_as_asked<Reranker>(model);
  const auto rerank = [&](const std::vector<Item>& items) {
    const std::vector<double> scores = reranker.score(query, texts_of(items));
    std::vector<Result> results;
    for (const Item& item : items) {
      const double score = scores[results.size()];
      results.push_back(
          {scored_line(score, item.text), fmt::format(R"("score": {:.7g})", score), "", score});
      note_truncation(results.back(), reranker, reranker.truncates(query, item.text));
    }
    return results;
  };
  BulkOptions options = {.skips_blank_lines = true};
  if (!arguments.is_unsorted) options.best = arguments.top;
  run_in_bulk(with_input_for_dash(texts), rerank, options);
}

void tag_texts(const ModelArguments& model, const BulkArguments& texts,
               const std::string& aggregation) {
  const TagOptions options = {aggregation_named(aggregation)};
  const auto tagger = load_as_asked<Tagger>(model);
  const auto tag = [&](const std::vector<Item>& items) {
    std::vector<Result> results;
    for (const std::vector<Entity>& entities : tagger.tag_batch(texts_of(items), options))
      results.push_back(entities_result(entities, items[results.size()].text));
    return results;
  };
  run_in_bulk(with_input_for_dash(texts), tag, {.gives_lists = true});
}

void answer_questions(const ModelArguments& model, const BulkArguments& texts,
                      const AnswerArguments& arguments) {
  const bool are_pairs = !arguments.question;
  const std::string question = checked_query(arguments.question.value_or(""), "QUESTION", texts);
  const auto answerer = load_as_asked<Answerer>(model);
  const auto answer = [&](const std::vector<Item>& items) {
    std::vector<TextPair> pairs = pairs_of(items);
    for (std::size_t i = 0; !are_pairs && i < pairs.size(); ++i)
      pairs[i] = {question, items[i].text};
    std::vector<Result> results;
    for (const Answer& each :
         answerer.answer_batch(pairs, {.allow_no_answer = arguments.allows_no_answer})) {
      const std::string span =
          SpanMembers(pairs[results.size()].second).of(each.begin, each.end, each.score);
      results.push_back({scored_line(each.score, each.text),
                         fmt::format(R"("answer": {}, {})", json::quote(each.text), span)});
    }
    return results;
  };
  run_in_bulk(with_input_for_dash(texts), answer,
              {.noun = are_pairs ? "question" : "context",
               .second_noun = are_pairs ? "context" : "",
               .skips_blank_lines = true});
}
