// CLI11 is slow to compile, so only this file includes it.

#include "settings.h"

#include <CLI/CLI.hpp>

#include <charconv>
#include <filesystem>
#include <functional>
#include <stdexcept>

#include <weft/os.h>

namespace {

/// CLI11's own reading would take "010" for 8.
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
  if (is_directory(file) || !is_directory(folder) || !weft::os::is_writable(folder.string())) {
    throw std::runtime_error("cannot write '" + file.string() + "'; name a file with --weights");
  }
}

}  // namespace

std::optional<Settings> parse_arguments(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.", "fashion_mnist");
  app.allow_extras()->option_defaults()->take_last();
  const auto add = [&](const char* option, const char* value, const std::string& help,
                       const std::function<void(const std::string&)>& read) {
    app.add_option_function<std::string>(option, read, help)->type_name(value);
  };
  add("--data", "DIR", "The four IDX files, gzipped or not (default: " + settings.data + ")",
      [&](const std::string& text) { settings.data = text; });
  add("--epochs", "N", "Passes over the training images (default: 2)",
      [&](const std::string& text) { settings.epochs = parse_count("--epochs", text); });
  add("--steps", "N", "Batches to train on, in place of --epochs",
      [&](const std::string& text) { settings.steps = parse_count("--steps", text); });
  add("--device", "NAME", "cpu, cuda:0 and so on (default: the fastest one present)",
      [&](const std::string& text) { settings.device = weft::Device(text); });
  add("--weights", "FILE", "Where to save the network (default: in the system's temporary folder)",
      [&](const std::string& text) { settings.weights = text; });

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return {};
  } catch (const CLI::ArgumentMismatch&) {
    // An option takes whatever follows it, so only the last word can lack a value.
    throw std::runtime_error(std::string(argv[argc - 1]) + " needs a value");
  }
  if (!app.remaining().empty()) {
    throw std::runtime_error("unknown option '" + app.remaining().front() + "'; see --help");
  }
  if (settings.weights.empty()) {
    // The user's number keeps several users of one machine out of each other's way.
    settings.weights = std::filesystem::temp_directory_path() /
                       ("fashion_mnist-" + std::to_string(weft::os::user_id()) + ".safetensors");
  }
  require_writable(settings.weights);
  return settings;
}
