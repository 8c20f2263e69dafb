#pragma once

#include <weft/nn/containers.h>

#include <weft/models/loading.h>

namespace weft::models {

/// What a sentence-transformers folder does before and after its transformer.
class SentenceHead {
 public:
  SentenceHead(const Source& source, std::int64_t width, std::int64_t positions,
               const ModelOptions& options);

  std::string prepare(std::string_view text) const;
  /// From [batch, length, width] to f32 rows. The tokens come before the padding.
  Tensor operator()(const Tensor& states, const Tensor& is_token) const;

  bool has_own_pooling = false;  ///< The folder asks for one, and so is meant for embedding.
  std::int64_t max_length = 0;
  std::int64_t features = 0;
  nn::Sequential after_pooling;

 private:
  using Pool = Tensor (*)(const Tensor& states, const Tensor& weights);

  void read_pooling(const Json& config, std::int64_t width);
  void read_dense(const Source& source, const std::string& folder, Device device);

  std::string prompt_;
  bool lowers_ = false;
  std::vector<Pool> pools_;
};

}  // namespace weft::models
