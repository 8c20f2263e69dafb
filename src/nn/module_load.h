#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "nn/named_tensors.h"

namespace weft::nn {

/// Loads a module in the steps of loading.h. A weight takes the form in which the source has it
/// (see parameter_forms.h), so it is never rounded to fit the form that it had.
class ModuleLoad {
 public:
  /// `source` must outlive it.
  ModuleLoad(const Module& module, const StateDict& source, const LoadOptions& options = {});

  /// For `prepare_load`. A tensor whose memory is to be replaced appears as a placeholder.
  const StateDict& targets() const { return targets_; }
  /// Takes what `prepare_load` gave, and does the rest of the work that can fail.
  void prepare(const StateDict& values);
  void commit() const;

 private:
  /// One tensor of the module, which has several uses if it is tied.
  struct Slot {
    NamedTensors uses;
    /// That of the blocks that the source has for it. Empty if the source has plain elements.
    std::optional<BlockFormat> format = {};
    bool transposed = false;
    Tensor target = {};

    std::string key(const NamedTensor& use) const;
  };

  Slot slot_for(NamedTensors uses) const;
  std::optional<BlockFormat> format_in_source(const NamedTensor& use) const;
  Tensor replacement(const Slot& slot, const std::string& key, Tensor value) const;

  const StateDict& source_;
  bool assign_;
  std::vector<Slot> slots_;
  StateDict targets_;
  StateDict copies_;
  std::vector<std::pair<Tensor, Tensor>> replacements_;
};

}  // namespace weft::nn
