// The weft program. CLI11 is slow to compile, so only this file includes it.

#include <CLI/CLI.hpp>

#include <exception>
#include <iostream>

#include "commands.h"

namespace {

constexpr int failure = 1;
constexpr int misuse = 2;

int run(int argc, char** argv) {
  CLI::App app("Shows what weft finds on this machine.", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1);
  app.add_subcommand("devices", "List the devices, and mark the one that Device::best() gives")
      ->callback(list_devices);

  CLI::App* cache = app.add_subcommand("cache", "Look after the disk cache of compiled kernels");
  cache->require_subcommand(0, 1);
  cache->add_subcommand("info", "Show its folder and its size")->callback(show_cache);
  cache->add_subcommand("clear", "Remove its entries")->callback(clear_cache);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : misuse;
  }
  // Checked here since CLI11 would report a misspelt command only as a missing one.
  if (app.get_subcommands().empty() || (cache->parsed() && cache->get_subcommands().empty())) {
    std::cerr << app.help();
    return misuse;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "weft: " << error.what() << '\n';
    return failure;
  }
}
