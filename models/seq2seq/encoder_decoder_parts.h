#pragma once

#include <weft/models/encoder_decoder.h>

#include "seq2seq/network.h"

namespace weft::models {

struct EncoderDecoder::Parts {
  Parts(const Source& from, const Json& read_config, const ModelOptions& options);

  /// What the decoder attends to, from the encoder's states of texts with these lengths.
  Memory remember(const Tensor& states, const std::vector<std::int64_t>& lengths) const;

  Source source;
  Json config;
  /// The generation_config.json, or without one the config.
  Json generation;
  Tokenizer tokenizer;
  seq2seq::Network network;
  TokenGenerator generator;
  std::int64_t start_token;  ///< For generating, which may have another than training.
};

}  // namespace weft::models
