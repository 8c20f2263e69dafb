#include <weft/models/text_tasks.h>

#include <algorithm>

#include <weft/ops/activation.h>
#include <weft/ops/elementwise.h>

#include "fail.h"
#include "tasks/parts.h"

namespace weft::models {
namespace {

/// sentence-transformers has kept the name of this activation in three places over the years.
bool asks_for_sigmoid(const Source& source) {
  const Json config = Json::read(source.path("config.json"));
  const Json name = Json::read_if(source.find("config_sentence_transformers.json"))["activation_fn"]
                        .or_else(config["sentence_transformers"]["activation_fn"])
                        .or_else(config["sbert_ce_default_activation_function"]);
  if (name.text("").ends_with(".Identity")) return false;
  if (name && !name.text().ends_with(".Sigmoid")) name.refuse_as_unsupported();
  return true;
}

}  // namespace

Reranker::Reranker(std::shared_ptr<const Parts> loaded)
    : TextModel(std::move(loaded)), uses_sigmoid_(asks_for_sigmoid(parts().source)) {
  if (parts().labels.names.size() != 1) {
    fail(ErrorKind::unsupported,
         "'{}' has {} labels, and a reranker has one; use `weft classify`, or "
         "models::TextClassifier in a program",
         parts().source.name(), parts().labels.names.size());
  }
}

Reranker::Reranker(const Source& source, const ModelOptions& options)
    : Reranker(load_with_head(source, Task::reranking, options)) {}

Reranker Reranker::with_new_head(const Source& source, const ModelOptions& options) {
  return Reranker(
      load_with_head(source, Task::reranking, options, Labels::of_new_head({"LABEL_0"})));
}

std::vector<double> Reranker::score(std::string_view query,
                                    const std::vector<std::string>& texts) const {
  std::vector<TextPair> pairs;
  pairs.reserve(texts.size());
  for (const std::string& text : texts) pairs.emplace_back(query, text);
  const auto tokens = tokenizer().tokenize_pairs(pairs, {.max_length = max_length()});
  const Tensor logits = parts().text_logits(tokens).to(Device()).to(DType::f64);
  require_finite_logits(logits);
  return (uses_sigmoid_ ? sigmoid(logits) : logits).to_vector<double>();
}

std::vector<Ranked> Reranker::rerank(std::string_view query,
                                     const std::vector<std::string>& texts) const {
  std::vector<Ranked> ranking;
  ranking.reserve(texts.size());
  for (const double each : score(query, texts)) ranking.push_back({std::ssize(ranking), each});
  std::ranges::sort(ranking, {},
                    [](const Ranked& each) { return std::pair(-each.score, each.index); });
  return ranking;
}

}  // namespace weft::models
