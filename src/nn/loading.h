#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include <weft/nn/module.h>

// Loading in two steps, so that it is all or nothing: `prepare_load` does all that can fail and
// changes nothing, and `commit_load` only copies.

namespace weft::nn {

struct LoadRules {
  LoadOptions options = {};
  /// The targets that may be missing even from a strict load.
  std::unordered_set<std::string> optional = {};
  /// Names that start with one of these may be missing, and may also be left over.
  std::vector<std::string> optional_prefixes = {};
  /// What messages call the source.
  std::string_view source = "the state dict";
};

struct PreparedLoad {
  /// Ready for the target of the same name. A tensor with several names has a value under one.
  StateDict values;
  LoadResult result;
};

/// Matches `source` to `targets` by name, or throws an error that lists all that does not fit.
PreparedLoad prepare_load(const StateDict& targets, const StateDict& source,
                          const LoadRules& rules = {});

/// Copies each of `values` into the target of its name.
void commit_load(const StateDict& targets, const StateDict& values);

}  // namespace weft::nn
