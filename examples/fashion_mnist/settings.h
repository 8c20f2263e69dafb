#pragma once

#include <weft/device.h>

#include <cstdint>
#include <optional>
#include <string>

/// What the command line asks for.
struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::int64_t epochs = 2;
  std::optional<std::int64_t> steps;
  weft::Device device = weft::Device::best();
  std::string weights;
};

/// Empty if only the help was asked for, which has then been printed. A mistake throws.
std::optional<Settings> parse_arguments(int argc, char** argv);
