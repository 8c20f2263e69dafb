#pragma once

#include <weft/models/loading.h>
#include <weft/nn/containers.h>
#include <weft/nn/linear.h>

#include "networks/text_encoder/pooling.h"

namespace weft::models {

/// What a sentence-transformers folder does before and after its transformer.
class SentenceHead {
 public:
  SentenceHead(const Source& source, std::int64_t width, const ModelOptions& options);

  std::string prepare(std::string_view text) const;
  /// From [batch, length, width] to an f32 row for each text.
  Tensor operator()(const Tensor& states, const text_encoder::TokenPlaces& places) const;

  /// Writes its files, with the present weights of its `Dense` modules.
  void save(const std::string& folder, const Source& source) const;

  bool has_own_pooling = false;  ///< The folder asks for one, and so is meant for embedding.
  std::optional<double> max_length;
  nn::Sequential after_pooling;

 private:
  void read_pooling(const Json& config, std::int64_t width);
  void read_dense(const Source& source, const std::string& folder, Device device);

  std::string prompt_;
  bool lowers_ = false;
  std::int64_t features_ = 0;
  std::vector<text_encoder::Pooling> poolings_;
  std::vector<std::string> configs_;                        // Of its modules.
  std::vector<std::pair<std::string, nn::Linear>> denses_;  // With their folders.
};

}  // namespace weft::models
