#pragma once

#include <cstdint>
#include <optional>

#include <weft/nn/module.h>
#include <weft/ops/indexing.h>

#pragma GCC visibility push(default)

namespace weft::nn {

struct LinearOptions {
  bool bias = true;
};

/// `linear` over the last axis.
class Linear : public Module {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  /// Takes these very tensors as its parameters, which ties it to a module that has them too.
  explicit Linear(const Tensor& shared_weight, const Tensor& shared_bias = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  const Tensor weight;  ///< [out_features, in_features]
  const Tensor bias;    ///< [out_features], or undefined.
};

/// A table of vectors, looked up by index. The row at `padding_idx` starts as zeros.
class Embedding : public Module {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
            const EmbeddingOptions& options = {});
  /// Takes this very tensor as its parameter.
  explicit Embedding(const Tensor& shared_weight, const EmbeddingOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& index) const;

  const Tensor weight;  ///< [num_embeddings, embedding_dim]

 private:
  EmbeddingOptions options_;
};

}  // namespace weft::nn

#pragma GCC visibility pop
