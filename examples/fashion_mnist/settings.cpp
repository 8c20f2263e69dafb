#include "settings.h"

#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <vector>

namespace {

constexpr const char* usage = R"(Trains a small convolutional network on Fashion-MNIST.

usage: fashion_mnist [options]

  --data DIR      the four IDX files, gzipped or not (default: /usr/share/datasets/fashion-mnist)
  --epochs N      passes over the training images (default: 2)
  --steps N       batches to train on, in place of --epochs
  --device NAME   cpu, cuda:0 and so on (default: the fastest one present)
  --weights FILE  where to save the network (default: in the system's temporary folder)
  -h, --help      show this text
)";

std::int64_t parse_count(const std::string& option, const std::string& text) {
  constexpr std::int64_t largest = 1'000'000'000;
  std::int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > largest) {
    throw std::runtime_error(option + " needs a whole number from 1 to " + std::to_string(largest) +
                             ", got '" + text + "'");
  }
  return count;
}

/// Finding out that the weights cannot be saved should not take a whole run.
void require_writable(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  if (is_directory(file) || !is_directory(folder) || ::access(folder.c_str(), W_OK) != 0) {
    throw std::runtime_error("cannot write '" + file.string() + "'; name a file with --weights");
  }
}

}  // namespace

std::optional<Settings> parse_arguments(int argc, char** argv) {
  Settings settings;
  const std::vector<std::string> words(argv, argv + argc);
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::size_t equals = words[i].find('=');
    const std::string option = words[i].substr(0, equals);
    const auto value = [&] {
      if (equals != std::string::npos) return words[i].substr(equals + 1);
      if (++i == words.size()) throw std::runtime_error(option + " needs a value");
      return words[i];
    };

    if (option == "--help" || option == "-h") {
      std::cout << usage;
      return {};
    }
    if (option == "--data") {
      settings.data = value();
    } else if (option == "--epochs") {
      settings.epochs = parse_count(option, value());
    } else if (option == "--steps") {
      settings.steps = parse_count(option, value());
    } else if (option == "--device") {
      settings.device = weft::Device(value());
    } else if (option == "--weights") {
      settings.weights = value();
    } else {
      throw std::runtime_error("unknown option '" + option + "'; see --help");
    }
  }
  if (settings.weights.empty()) {
    // The user's number keeps several users of one machine out of each other's way.
    settings.weights = std::filesystem::temp_directory_path() /
                       ("fashion_mnist-" + std::to_string(::getuid()) + ".safetensors");
  }
  require_writable(settings.weights);
  return settings;
}
