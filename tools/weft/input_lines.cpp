#include "input_lines.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <iostream>
#include <system_error>
#include <utility>

#include <weft/encoding.h>

#include "console.h"

InputLines::InputLines(const std::string& path)
    : name_(path == "-" ? "the standard input" : '\'' + path + '\'') {
  if (path == "-") {
    // Only then does std::cin have a buffer of its own, and tell how much a pipe holds.
    std::ios::sync_with_stdio(false);
    stream_ = std::cin.rdbuf();
  } else if (!file_.open(path, std::ios::in | std::ios::binary)) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + name_);
  }
  std::error_code no_size;
  const std::uintmax_t size =
      std::filesystem::file_size(path == "-" ? "/dev/stdin" : path, no_size);
  if (!no_size) file_bytes_ = size;
}

std::optional<std::string> InputLines::next() {
  while (!has_line() && !is_at_end_) read_more();
  const bool is_first = std::exchange(is_first_, false);
  if (is_first) require_no_utf16(buffer_, name_);
  // Spreadsheets on the Mac end lines with CR alone.
  if (is_first && !has_line()) {
    std::ranges::replace(buffer_, '\r', '\n');
    searched_ = 0;
    has_line();
  }
  std::string_view line = std::string_view(buffer_).substr(start_, searched_ - start_);
  const bool is_last = searched_ == buffer_.size();
  start_ = searched_ = is_last ? searched_ : searched_ + 1;
  if (std::exchange(is_too_long_, false)) throw LineTooLong();
  // In files that were joined, a later line may have a mark too.
  line = weft::without_byte_order_mark(line);
  if (is_last && line.empty()) return {};
  while (line.ends_with('\r')) line.remove_suffix(1);
  return std::string(line);
}

bool InputLines::is_ready() {
  while (!has_line() && !is_at_end_) {
    if (stream_->in_avail() == 0) return false;
    read_more();
  }
  return true;
}

std::optional<double> InputLines::fraction_read() const {
  if (file_bytes_ == 0) return {};
  const std::uintmax_t returned = bytes_read_ - (buffer_.size() - start_);
  return std::min(static_cast<double>(returned) / static_cast<double>(file_bytes_), 1.0);
}

bool InputLines::has_line() {
  searched_ = std::min(buffer_.find('\n', searched_), buffer_.size());
  return searched_ < buffer_.size();
}

void InputLines::read_more() {
  constexpr std::size_t max_line_bytes = std::size_t{1} << 24;
  constexpr std::streamsize block_bytes = 1 << 16;
  if (buffer_.size() - start_ > max_line_bytes) {
    is_too_long_ = true;
    start_ = buffer_.size();
  }
  buffer_.erase(0, start_);
  start_ = 0;
  searched_ = buffer_.size();
  try {
    is_at_end_ = stream_->sgetc() == EOF;
    if (is_at_end_) return;
    const std::streamsize count = std::clamp<std::streamsize>(stream_->in_avail(), 1, block_bytes);
    buffer_.resize(searched_ + count);
    buffer_.resize(searched_ + stream_->sgetn(buffer_.data() + searched_, count));
    bytes_read_ += buffer_.size() - searched_;
  } catch (const std::ios::failure& failure) {
    throw std::system_error(failure.code(), "cannot read " + name_);
  }
}
