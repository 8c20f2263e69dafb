#include "results.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <stdexcept>

#include <weft/json.h>
#include <weft/ops/reduction.h>

#include "console.h"

std::string scored_line(double score, std::string_view text) {
  return fmt::format("{:.4f}  {}\n", score, on_one_line(text));
}

Result labels_result(const std::vector<weft::models::Prediction>& predictions) {
  Result result;
  std::string labels;
  for (const weft::models::Prediction& each : predictions) {
    result.plain += scored_line(each.probability, each.label);
    labels += fmt::format(R"({}{{"label": {}, "score": {:.7g}}})", labels.empty() ? "" : ", ",
                          weft::json::quote(each.label), each.probability);
  }
  result.json = R"("labels": [)" + labels + ']';
  return result;
}

std::vector<Result> embedding_results(const weft::Tensor& rows) {
  const weft::Tensor on_host = rows.to(weft::Device());
  if (weft::any_nonfinite(on_host).item<bool>())
    throw std::runtime_error("the model's results are not finite");
  std::vector<Result> results;
  for (const weft::Tensor& row : on_host.unbind()) {
    std::string array = "[";
    // This program is not optimized, and fmt's inline code would take as long as a small model.
    for (const float value : row.to_vector<float>()) {
      std::array<char, 32> digits = {};
      if (array.size() > 1) array += ", ";
      const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
      array.append(digits.data(), end - digits.data());
    }
    results.push_back({array + "]\n", R"("embedding": )" + array + ']'});
  }
  return results;
}
