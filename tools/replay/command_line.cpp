// CLI11 is slow to compile, so only this file includes it.

#include "command_line.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <vector>

namespace replay {
namespace {

double parse_seconds(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(seconds) || seconds < 0) {
    throw UsageError("--time takes a number of seconds, and not '" + text + "'");
  }
  return seconds;
}

weft::Device parse_device(const std::string& name) {
  const weft::Device device(name);
  const std::vector<weft::Device> present = weft::Device::all();
  if (std::find(present.begin(), present.end(), device) != present.end()) return device;
  std::string message = "the device " + name + " is absent; this machine has:";
  for (const weft::Device other : present) message.append(" ").append(to_string(other));
  throw std::runtime_error(message);
}

/// Refuses a report whose files would take the place of the suite's, or of each other.
void require_separate_files(const CommandLine& command) {
  std::error_code absent;
  if (std::filesystem::equivalent(tensor_file(command.suite), tensor_file(command.report),
                                  absent) ||
      std::filesystem::equivalent(command.suite, command.report, absent)) {
    throw UsageError("writing " + command.report + " would overwrite the suite");
  }
  if (tensor_file(command.report) == command.report) {
    throw UsageError("the report is JSON, and cannot be named " + command.report);
  }
}

}  // namespace

std::optional<CommandLine> parse_command_line(int argc, char** argv) {
  CommandLine command;
  CLI::App app(
      "Runs the cases of SUITE.json on the tensors in SUITE.safetensors. Writes their outputs to\n"
      "OUT.safetensors, and how each case went to OUT.json.",
      "weft-replay");
  app.allow_extras()->option_defaults()->take_last();
  app.add_option("SUITE.json", command.suite, "The cases")->type_name("");
  app.add_option("OUT.json", command.report, "The report")->type_name("");
  app.add_option_function<std::string>(
         "--device", [&](const std::string& name) { command.device = parse_device(name); },
         "Where the cases run (default: cpu)")
      ->type_name("NAME");
  app.add_flag("--compile", command.compile, "Run each case as a compiled plan");
  app.add_option_function<std::string>(
         "--time", [&](const std::string& text) { command.seconds = parse_seconds(text); },
         "Repeat each case for this long, and report its shortest time")
      ->type_name("SECONDS");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ArgumentMismatch&) {
    // An option takes whatever follows it, so only the last word can lack a value.
    throw UsageError(std::string(argv[argc - 1]) + " needs a value");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) throw UsageError(error.what());
    app.exit(error);
    return std::nullopt;
  }
  for (const std::string& word : app.remaining()) {
    if (word.starts_with('-')) throw UsageError("unknown option " + word);
  }
  const std::size_t files = app.count("SUITE.json") + app.count("OUT.json") + app.remaining_size();
  if (files != 2) {
    throw UsageError("expected two files, SUITE.json and OUT.json, but got " +
                     std::to_string(files));
  }
  require_separate_files(command);
  return command;
}

std::string tensor_file(const std::string& json_file) {
  return std::filesystem::path(json_file).replace_extension(".safetensors").string();
}

}  // namespace replay
