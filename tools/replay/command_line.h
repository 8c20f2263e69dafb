#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include <weft/device.h>

namespace replay {

inline constexpr std::string_view usage =
    R"(usage: weft-replay [--device NAME] [--compile] [--time SECONDS] SUITE.json OUT.json

Runs the cases of SUITE.json on the tensors in SUITE.safetensors. Writes their outputs to
OUT.safetensors, and how each case went to OUT.json.

  --device NAME   where the cases run (default: cpu)
  --compile       run each case as a compiled plan, which weft reports as unsupported
  --time SECONDS  repeat each case for this long, and report its shortest time
)";

struct CommandLine {
  bool help = false;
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

/// `words` leaves out the program's name.
CommandLine parse_command_line(std::span<char* const> words);

/// The safetensors file that belongs to a JSON file.
std::string tensor_file(const std::string& json_file);

}  // namespace replay
