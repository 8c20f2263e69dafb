#include "console.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <utility>

#include <weft/encoding.h>
#include <weft/os.h>

namespace {

constexpr std::size_t max_text_bytes = std::size_t{1} << 28;

[[noreturn]] void fail_to_read(const std::string& name) {
  throw std::system_error(errno, std::generic_category(), "cannot read " + name);
}

std::string whole_text_of(std::FILE* file, const std::string& name) {
  std::string text;
  std::array<char, 1 << 16> block = {};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file)) {
    text.append(block.data(), count);
    if (text.size() > max_text_bytes) throw std::runtime_error(name + " has more than 256 MiB");
  }
  if (std::ferror(file)) fail_to_read(name);
  require_no_utf16(text, name);
  const std::string_view content = weft::without_byte_order_mark(text);
  std::string plain;
  for (std::size_t at = 0; at < content.size(); ++at) {
    if (content.compare(at, 2, "\r\n") != 0) plain += content[at];
  }
  return plain;
}

}  // namespace

std::string readable_size(std::int64_t bytes) {
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units[unit]);
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    line += byte < ' ' || byte == 127 ? fmt::format("\\x{:02x}", byte) : std::string(1, letter);
  }
  return line;
}

std::string text_or_input(const std::string& argument) {
  return argument == "-" ? whole_text_of(stdin, "the standard input") : argument;
}

std::string text_of_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file) fail_to_read('\'' + path + '\'');
  return whole_text_of(file.get(), '\'' + path + '\'');
}

void require_no_utf16(std::string_view start, const std::string& name) {
  if (weft::is_utf16(start)) throw std::runtime_error(name + " is UTF-16 text; save it as UTF-8");
}

void print_now(std::string_view text) {
  if (!(std::cout << text << std::flush)) throw std::runtime_error("cannot write the output");
}

void ProgressBar::show(std::optional<double> fraction, std::string_view text) {
  using namespace std::chrono_literals;
  const bool is_terminal = weft::os::is_terminal(stderr);
  const Clock::time_point now = Clock::now();
  const bool was_hidden = is_terminal && !is_visible_ && shown_ > start_;
  if (!was_hidden && now - shown_ < (is_terminal ? 200ms : 10'000ms)) return;
  shown_ = now;
  is_visible_ = is_terminal;
  constexpr int width = 24;
  const double done = std::clamp(fraction.value_or(0), 0.0, 1.0);
  const std::string bar =
      fmt::format("[{:-<{}}] {:3.0f}%  ", std::string(static_cast<std::size_t>(done * width), '#'),
                  width, std::floor(100 * done));
  std::cerr << fmt::format("{}{}{}", fraction ? bar : "", text, is_terminal ? "\033[K\r" : "\n");
}

void ProgressBar::hide() {
  if (std::exchange(is_visible_, false)) std::cerr << "\033[K";
}

void DownloadMeter::operator()(const weft::models::Download& download) {
  const bool is_terminal = weft::os::is_terminal(stderr);
  const Clock::time_point now = Clock::now();
  if (!download.is_done && now - shown_ < std::chrono::milliseconds(is_terminal ? 100 : 2000))
    return;
  if (!download.is_done && download.bytes == download.total_bytes) return;
  shown_ = now;
  const std::string total =
      download.total_bytes > download.bytes ? " of " + readable_size(download.total_bytes) : "";
  // On a terminal each line replaces the last, and so does an error.
  std::cerr << fmt::format("{}: {}{}{}{}", on_one_line(download.file),
                           readable_size(download.bytes), total, is_terminal ? "\033[K" : "",
                           is_terminal && !download.is_done ? '\r' : '\n');
}
