// A checkpoint is a safetensors file. Its tensors are named by the part that they belong to
// (`model.`, `optimizers.0.`, `schedules.0.`, `generators.0`), and its metadata holds the version
// and, behind `user.`, the caller's entries.
//
// Version 1 lacks the optimizers' `master_weights.` and `initial_lr`, and the schedules' `lrs`. All
// are optional, so one reader serves both versions.

#include <weft/io/checkpoint.h>

#include <charconv>

#include <weft/cancellation.h>
#include <weft/ops/creation.h>

#include "core/fail.h"
#include "io/safetensors_file.h"
#include "nn/loading.h"
#include "nn/module_load.h"
#include "optim/group.h"

namespace weft {
namespace {

constexpr const char* version_key = "weft.checkpoint_version";
constexpr std::string_view user_prefix = "user.";

std::string optimizer_prefix(std::size_t i) { return fmt::format("optimizers.{}.", i); }
std::string schedule_prefix(std::size_t i) { return fmt::format("schedules.{}.", i); }
std::string scaler_prefix(std::size_t i) { return fmt::format("scalers.{}.", i); }
std::string generator_name(std::size_t i) { return fmt::format("generators.{}", i); }

StateDict tensors_of(const TrainingState& state, const StateDict& model) {
  StateDict all;
  all.update(model, "model.");
  for (std::size_t i = 0; i < state.optimizers.size(); ++i) {
    all.update(state.optimizers[i].state_dict(state.model), optimizer_prefix(i));
  }
  for (std::size_t i = 0; i < state.schedules.size(); ++i) {
    all.update(state.schedules[i].state_dict(), schedule_prefix(i));
  }
  for (std::size_t i = 0; i < state.generators.size(); ++i) {
    all[generator_name(i)] = state.generators[i].get_state();
  }
  for (std::size_t i = 0; i < state.scalers.size(); ++i) {
    all.update(state.scalers[i].state_dict(), scaler_prefix(i));
  }
  return all;
}

void check_version(const std::string& path, const Metadata& metadata) {
  const auto entry = metadata.find(version_key);
  if (entry == metadata.end()) {
    fail(ErrorKind::format,
         "'{}' holds tensors, but is not a checkpoint; read it with load_safetensors", path);
  }
  const std::string& text = entry->second;
  std::int64_t version = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, version).ptr != end || version < 1) {
    fail(ErrorKind::format, "'{}' is damaged: its version is '{:.200}'", path, text);
  }
  if (version > checkpoint_version) {
    fail(ErrorKind::format,
         "'{}' is a checkpoint of version {}, and this weft reads up to version {}; use a newer "
         "weft",
         path, version, checkpoint_version);
  }
}

/// Whether a saved tensor belongs to one of the parts that `state` asks for.
bool is_part_of(const TrainingState& state, const std::string& name) {
  return name.starts_with("model.") ||
         (!state.optimizers.empty() && name.starts_with("optimizers.")) ||
         (!state.schedules.empty() && name.starts_with("schedules.")) ||
         (!state.generators.empty() && name.starts_with("generators.")) ||
         (!state.scalers.empty() && name.starts_with("scalers."));
}

/// Checks the names and shapes of `saved` against `targets`, and gives the values to load.
StateDict matched_values(const TrainingState& state, StateDict targets, const StateDict& saved,
                         std::string_view source) {
  nn::LoadRules rules = {.source = source};
  for (std::size_t i = 0; i < state.optimizers.size(); ++i) {
    rules.optional_prefixes.push_back(optimizer_prefix(i).append(optim::master_prefix));
    for (std::size_t group = 0; group < state.optimizers[i].group_count(); ++group) {
      const std::string rate = fmt::format("{}groups.{}.initial_lr", optimizer_prefix(i), group);
      targets[rate] = zeros({}, {.dtype = DType::f64});
      rules.optional.insert(rate);
    }
  }
  for (std::size_t i = 0; i < state.schedules.size(); ++i) {
    const std::string rates = schedule_prefix(i) + "lrs";
    targets[rates] = empty_like(targets.at(schedule_prefix(i) + "initial_lrs"));
    rules.optional.insert(rates);
  }
  return nn::prepare_load(targets, saved, rules).values;
}

/// Schedules come first, since they set the rates that their optimizers then restore exactly.
void restore_progress(const TrainingState& state, const StateDict& values) {
  for (std::size_t i = 0; i < state.schedules.size(); ++i) {
    state.schedules[i].load_state_dict(values.under(schedule_prefix(i)));
  }
  for (std::size_t i = 0; i < state.optimizers.size(); ++i) {
    state.optimizers[i].load_state_dict(state.model, values.under(optimizer_prefix(i)));
  }
}

/// The counts and rates of `values`, with the optimizers' large tensors as they are in `current`.
StateDict settings_only(const TrainingState& state, StateDict values, const StateDict& current) {
  for (std::size_t i = 0; i < state.optimizers.size(); ++i) {
    for (const std::string_view part : {std::string_view("state."), optim::master_prefix}) {
      const std::string prefix = optimizer_prefix(i).append(part);
      values.update(current.under(prefix), prefix);
    }
  }
  return values;
}

}  // namespace

void save_checkpoint(const std::string& path, const TrainingState& state,
                     const SaveOptions& options) {
  const OpScope scope("save_checkpoint");
  Metadata metadata = {{version_key, std::to_string(checkpoint_version)}};
  for (const auto& [key, value] : options.metadata) {
    metadata[std::string(user_prefix) + key] = value;
  }
  save_safetensors(path, tensors_of(state, state.model.state_dict()),
                   {.metadata = std::move(metadata)});
}

Metadata load_checkpoint(const std::string& path, const TrainingState& state) {
  const OpScope scope("load_checkpoint");
  const safetensors::File file(path);
  check_version(path, file.metadata());
  Metadata metadata;
  for (const auto& [key, value] : file.metadata()) {
    if (key.starts_with(user_prefix)) metadata[key.substr(user_prefix.size())] = value;
  }

  const std::string source = fmt::format("'{}'", path);
  const StateDict saved =
      file.tensors([&](const std::string& name) { return is_part_of(state, name); });
  const StateDict saved_model = saved.under("model.");
  nn::ModuleLoad model(state.model, saved_model);
  const StateDict current = tensors_of(state, model.targets());
  const StateDict values = matched_values(state, current, saved, source);
  model.prepare(values.under("model."));

  throw_if_cancelled();
  const Uncancellable all_or_nothing;
  // Names and shapes fit, but a count or a rate may still be refused. `current` holds copies of
  // those, so they can be tried first and taken back.
  try {
    restore_progress(state, settings_only(state, values, current));
  } catch (const Error& refusal) {
    restore_progress(state, current);
    if (refusal.is_transient()) throw;
    std::string_view cause = refusal.what();
    if (const std::string op = fmt::format("{}: ", OpScope::current()); cause.starts_with(op))
      cause.remove_prefix(op.size());
    fail(ErrorKind::format, "{} was not loaded: {}", source, cause);
  } catch (...) {
    restore_progress(state, current);
    throw;
  }
  // The model comes first, since master weights that the file lacks start from its parameters.
  model.commit();
  restore_progress(state, values);
  nn::commit_load(current.under("scalers."), values.under("scalers."));
  for (std::size_t i = 0; i < state.generators.size(); ++i) {
    state.generators[i].set_state(values.at(generator_name(i)));
  }
  return metadata;
}

}  // namespace weft
