#pragma once

#include <weft/models/sampling.h>

namespace weft::models {

/// Throws for options that `sample` would refuse, so that no prompt is read in vain.
void check_sampling(const SamplingOptions& options);

}  // namespace weft::models
