#include <algorithm>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

using Grams = std::map<std::vector<std::int64_t>, std::int64_t>;

/// The n-grams that a `TfIdfVectorizer` counts, and the column of each.
Grams read_grams(NodeReader& node, const Shape& columns) {
  const Shape pool = node.integers("pool_int64s");
  Shape starts = node.counts("ngram_counts", 0);
  starts.push_back(std::ssize(pool));
  Grams grams;
  std::size_t next = 0;
  for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
    for (std::int64_t at = starts[length - 1]; at < starts[length]; at += length) {
      if (at + length > std::ssize(pool) || next == columns.size())
        fail(ErrorKind::format, "its pool, counts and indexes do not go together");
      grams[{pool.begin() + at, pool.begin() + at + length}] = columns[next++];
    }
  }
  return grams;
}

NodeFunction count_grams(NodeReader& node) {
  const Shape columns = node.counts("ngram_indexes", 0);
  const std::vector<double> weights = node.numbers("weights");
  if (columns.empty() || (!weights.empty() && weights.size() != columns.size()))
    fail(ErrorKind::format, "it needs indexes, and a weight for each if it has any");
  const std::int64_t width = std::ranges::max(columns) + 1;
  const auto grams = std::make_shared<const Grams>(read_grams(node, columns));
  return
      [=, shortest = node.count("min_gram_length", 1), longest = node.count("max_gram_length", 1),
       most_skipped = node.count("max_skip_count", 0),
       mode = node.choice("mode", {"TF", "IDF", "TFIDF"})](const Call& call) {
        require_rank(call[0], 1, 2, "the input");
        const Shape tokens = call.integers(0);
        Shape shape = call.spec(0).shape;
        const std::int64_t length = std::exchange(shape.back(), width);
        std::vector<std::int64_t> hits;
        for (std::int64_t first = 0; first < std::ssize(tokens); ++first) {
          const std::int64_t left = length - first % length;
          for (std::int64_t step = 1; step <= std::min(most_skipped + 1, left); ++step) {
            std::vector<std::int64_t> gram;
            for (std::int64_t i = 0; i < longest && i * step < left; ++i) {
              gram.push_back(tokens[first + i * step]);
              const auto found = grams->find(gram);
              // A single token is the same for every step, and counts once.
              if (found != grams->end() && i + 1 >= shortest && (i > 0 || step == 1))
                hits.push_back(first / length * width + found->second);
            }
          }
        }
        Tensor counts = bincount(tensor(hits), {.minlength = Spec(DType::f32, shape).numel()})
                            .to(DType::f32)
                            .view(shape);
        if (mode == "IDF") counts = clamp_max(counts, 1);
        if (mode != "TF" && !weights.empty())
          counts = counts * index_copy(zeros({width}), 0, tensor(columns),
                                       tensor(weights, {.dtype = DType::f32}));
        return counts.to(call.device());
      };
}

}  // namespace

Definitions n_gram_ops() {
  return {{"TfIdfVectorizer", count_grams, 1, 1, {.kind = OpKind::driven}}};
}

}  // namespace weft::onnx
