#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "program.h"

// The JSON files: the suite that is read, and the report that is written.

namespace replay {

/// Why a case gave no outputs.
struct Failure {
  /// Whether a feature is missing, as opposed to something being wrong.
  bool unsupported = false;
  std::string message;
};

struct Input {
  std::string name;
  bool requires_grad = false;
  /// A compiled case captures it, and takes the others as arguments.
  bool is_constant = false;
};

struct Case {
  /// With the constants, in the order that `program` takes them.
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  Program program;
};

struct SuiteEntry {
  std::string id;
  /// A case that is malformed, or names an unknown op, fails alone.
  std::variant<Case, Failure> content;
};

/// Throws if the file is not a list of cases with an id each.
std::vector<SuiteEntry> read_suite(const std::string& path);

struct Success {
  std::optional<double> seconds;
};

using Outcome = std::variant<Success, Failure>;

/// `outcomes` is keyed by the cases' ids.
void write_report(const std::string& path, const std::map<std::string, Outcome>& outcomes);

}  // namespace replay
