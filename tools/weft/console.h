#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <weft/models/source.h>

using Clock = std::chrono::steady_clock;

/// Writes `1.5 MiB`.
std::string readable_size(std::int64_t bytes);

/// With control characters escaped, since names and labels come from files.
std::string on_one_line(std::string_view text);

/// The argument, or for "-" the standard input, without a byte-order mark and with LF for CRLF.
std::string text_or_input(const std::string& argument);
/// The same for a file, which may be a pipe.
std::string text_of_file(const std::string& path);

/// Reads the standard input in the same way, a line at a time.
class InputLines {
 public:
  /// Without its end of line. Nothing at the end of the input.
  std::optional<std::string> next();

 private:
  bool is_first_ = true;
};

/// To the standard output, without waiting for more.
void print_now(std::string_view text);

/// Shows downloads on the standard error.
class DownloadMeter {
 public:
  void operator()(const weft::models::Download& download);

 private:
  Clock::time_point shown_ = Clock::now();
};
