#include <fmt/format.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include <weft/models/quantize.h>
#include <weft/os.h>

#include "commands.h"
#include "console.h"

void quantize_model(const ModelArguments& model, const std::string& path,
                    const std::string& format) {
  const weft::BlockFormat blocks = weft::BlockFormat::named(format);
  const bool is_terminal = weft::os::is_terminal(stderr);
  Clock::time_point shown = Clock::now();
  std::int64_t weights = 0;
  // On a terminal each line replaces the last, and so does an error.
  const auto show = [&](const weft::models::QuantizeProgress& progress) {
    weights = progress.total_elements;
    if (Clock::now() - shown < std::chrono::milliseconds(is_terminal ? 100 : 2000)) return;
    shown = Clock::now();
    std::cerr << fmt::format("{}%: {} in {}{}", 100 * progress.elements / weights, progress.tensor,
                             progress.format, is_terminal ? "\033[K\r" : "\n");
  };
  weft::models::write_gguf({model.name, {model.revision, DownloadMeter()}}, path, blocks, {show});

  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path));
  std::cerr << fmt::format("{}: {} weights in {}, {:.2f} bits for each{}\n", on_one_line(path),
                           weights, readable_size(bytes),
                           8 * static_cast<double>(bytes) / static_cast<double>(weights),
                           is_terminal ? "\033[K" : "");
}
