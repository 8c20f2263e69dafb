#pragma once

#include <weft/models/decoder.h>

#include "generation.h"
#include "networks/transformer/plans.h"

namespace weft::models {

struct Decoder::Parts {
  Parts(const Source& source, const transformer::Settings& settings, const ModelOptions& options);

  Generation generation;
  std::shared_ptr<transformer::Network> network;
  transformer::Plans plans;
};

}  // namespace weft::models
