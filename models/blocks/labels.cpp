#include <weft/models/labels.h>

#include <algorithm>
#include <array>
#include <set>

#include <weft/models/loading.h>
#include <weft/ops.h>

#include "fail.h"

namespace weft::models {
namespace {

/// In the order of `ProblemType`.
constexpr std::array<std::string_view, 3> problem_names = {
    "single_label_classification", "multi_label_classification", "regression"};

}  // namespace

Labels Labels::read(const Json& config) {
  Labels labels;
  // transformers leaves the names out of a config where they are its two default ones.
  const Json names = config["id2label"];
  auto count = static_cast<std::int64_t>(names.size());
  if (count == 0) count = config["num_labels"].integer(1, max_width, 2);
  for (std::int64_t i = 0; i < count; ++i) {
    labels.names.push_back(names.is_off() ? fmt::format("LABEL_{}", i)
                                          : names[std::to_string(i)].text());
  }
  const Json problem = config["problem_type"];
  const auto* const found = std::ranges::find(problem_names, problem.text(problem_names[0]));
  if (found == problem_names.end()) problem.refuse_as_unsupported();
  labels.problem = static_cast<ProblemType>(found - problem_names.begin());
  return labels;
}

Labels Labels::of_new_head(std::vector<std::string> names, ProblemType problem) {
  if (names.empty()) fail(ErrorKind::argument, "a new head needs at least one label");
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second)
      fail(ErrorKind::argument, "the label '{:.200}' comes twice", name);
  }
  return {std::move(names), problem};
}

json::Object Labels::config_changes() const {
  json::Object by_id;
  json::Object by_name;
  for (std::int64_t i = 0; i < std::ssize(names); ++i) {
    by_id[std::to_string(i)] = json::Value(names[i]);
    by_name[names[i]] = json::Value(i);
  }
  json::Object changes;
  changes["id2label"] = json::Value(std::move(by_id));
  changes["label2id"] = json::Value(std::move(by_name));
  // The first is the default, and transformers refuses to have it spelled out for one label.
  changes["problem_type"] =
      problem == ProblemType::single_label
          ? json::Value()
          : json::Value(std::string(problem_names[static_cast<std::size_t>(problem)]));
  changes["num_labels"] = changes["_num_labels"] = json::Value();
  return changes;
}

std::vector<std::vector<Prediction>> Labels::most_likely(const Tensor& logits,
                                                         std::int64_t count) const {
  if (count < 0)
    fail(ErrorKind::argument, "the count of labels must be 0 or more, but is {}", count);
  if (logits.dim() != 2 || logits.size(1) != std::ssize(names)) {
    fail(ErrorKind::shape, "expected logits of [rows, {}], got {}", names.size(),
         to_string(logits.spec()));
  }
  const Tensor scores = logits.detach().to(Device()).to(DType::f64);
  if (any_nonfinite(scores).item<bool>())
    fail(ErrorKind::arithmetic, "the model's logits are not finite");
  Tensor probabilities = scores;
  if (problem != ProblemType::regression) {
    const bool are_rivals = problem == ProblemType::single_label && names.size() > 1;
    probabilities = are_rivals ? softmax(scores, 1) : sigmoid(scores);
  }
  count = std::min(count, scores.size(1));
  const Tensor best = topk(scores, count).indices;
  const std::vector<std::int64_t> indices = best.to_vector<std::int64_t>();
  const std::vector<double> values = gather(probabilities, 1, best).to_vector<double>();
  std::vector<std::vector<Prediction>> rows(scores.size(0));
  for (std::size_t i = 0; i < indices.size(); ++i)
    rows[i / count].push_back({indices[i], names[indices[i]], values[i]});
  return rows;
}

}  // namespace weft::models
