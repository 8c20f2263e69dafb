#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include <weft/device.h>

namespace replay {

struct CommandLine {
  weft::Device device;
  bool compile = false;
  std::optional<double> seconds;
  std::string suite;
  std::string report;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Empty if only the help was asked for, which has then been printed.
std::optional<CommandLine> parse_command_line(int argc, char** argv);

/// The safetensors file that belongs to a JSON file.
std::string tensor_file(const std::string& json_file);

}  // namespace replay
