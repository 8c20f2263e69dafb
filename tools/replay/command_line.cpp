#include "command_line.h"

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

CommandLine parse_command_line(std::span<char* const> words) {
  CommandLine command;
  std::vector<std::string> files;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    const auto value = [&] {
      if (++i == words.size()) throw UsageError(word + " needs a value");
      return words[i];
    };
    if (word == "--help" || word == "-h") {
      command.help = true;
      return command;
    }
    if (word == "--compile") {
      command.compile = true;
    } else if (word == "--device") {
      command.device = parse_device(value());
    } else if (word == "--time") {
      command.seconds = parse_seconds(value());
    } else if (word.starts_with('-')) {
      throw UsageError("unknown option " + word);
    } else {
      files.push_back(word);
    }
  }
  if (files.size() != 2) {
    throw UsageError("expected two files, SUITE.json and OUT.json, but got " +
                     std::to_string(files.size()));
  }
  command.suite = files[0];
  command.report = files[1];
  require_separate_files(command);
  return command;
}

std::string tensor_file(const std::string& json_file) {
  return std::filesystem::path(json_file).replace_extension(".safetensors").string();
}

}  // namespace replay
