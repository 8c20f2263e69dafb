#pragma once

#include "tasks/parts.h"

namespace weft::models {

/// The parts of a `TextClassifier` whose network is BART.
std::shared_ptr<const TextModel::Parts> load_bart_parts(const TextModel::Parts::Request& request);

}  // namespace weft::models
