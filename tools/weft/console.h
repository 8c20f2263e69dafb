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

/// Throws if the first bytes of the text that is called `name` show that it is UTF-16.
void require_no_utf16(std::string_view start, const std::string& name);

/// To the standard output, without waiting for more.
void print_now(std::string_view text);

/// Shows on the standard error how far some work has come. On a terminal it is one line that is
/// drawn again and again, and in a log it is a line every ten seconds.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { hide(); }

  /// Without a fraction, from 0 to 1, there is only the text.
  void show(std::optional<double> fraction, std::string_view text);
  /// Clears its line for other output, until the next `show`.
  void hide();
  /// Since it was made.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  bool is_visible_ = false;
};

/// Shows downloads on the standard error.
class DownloadMeter {
 public:
  void operator()(const weft::models::Download& download);

 private:
  Clock::time_point shown_ = Clock::now();
};
