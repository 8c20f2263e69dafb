#pragma once

#include <string>
#include <vector>

#include <weft/io/safetensors.h>
#include <weft/nn/module.h>
#include <weft/ops/random.h>
#include <weft/optim/loss_scaler.h>
#include <weft/optim/optimizer.h>
#include <weft/optim/schedules.h>

#pragma GCC visibility push(default)

namespace weft {

/// The newest checkpoint format that this library reads, and the one that it writes.
inline constexpr int checkpoint_version = 2;

/// Handles to all that a training run needs to go on:
/// `{.model = net, .optimizers = {adam}, .schedules = {cosine}}`.
struct TrainingState {
  /// To save several models, `add` them to one `nn::Module`.
  nn::Module model = {};
  std::vector<optim::Optimizer> optimizers = {};
  std::vector<optim::Schedule> schedules = {};
  std::vector<Generator> generators = {default_generator()};
  std::vector<optim::LossScaler> scalers = {};
};

/// Writes one file, which appears whole or not at all.
void save_checkpoint(const std::string& path, const TrainingState& state,
                     const SaveOptions& options = {});

/// Restores the model, and each list of `state` that is not empty. Returns the metadata that was
/// saved. An error lists all that does not fit, and changes nothing.
Metadata load_checkpoint(const std::string& path, const TrainingState& state);

}  // namespace weft

#pragma GCC visibility pop
