#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>

/// The line has been skipped, and the next one can be read.
struct LineTooLong : std::runtime_error {
  LineTooLong() : std::runtime_error("the line has more than 16 MiB") {}
};

/// Reads a file or a pipe a line at a time, in memory for one line.
class InputLines {
 public:
  /// "-" is the standard input, which nothing else may read from then on.
  explicit InputLines(const std::string& path = "-");

  /// Without a byte-order mark, and without its LF or CRLF. Nothing at the end of the input.
  std::optional<std::string> next();
  /// Whether `next` can return without waiting for the other end of a pipe.
  bool is_ready();
  /// How much of a regular file has been returned, from 0 to 1.
  std::optional<double> fraction_read() const;

 private:
  bool has_line();
  /// It waits for at least a byte, or for the end.
  void read_more();

  std::string name_;
  std::filebuf file_;
  std::streambuf* stream_ = &file_;
  std::uintmax_t file_bytes_ = 0;
  std::uintmax_t bytes_read_ = 0;
  std::string buffer_;
  std::size_t start_ = 0;     // Of the next line in the buffer.
  std::size_t searched_ = 0;  // No LF lies between `start_` and this.
  bool is_first_ = true;
  bool is_too_long_ = false;
  bool is_at_end_ = false;
};
