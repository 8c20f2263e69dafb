#include "reading/file.h"

#include <filesystem>

#include <weft/encoding.h>
#include <weft/os.h>

#include "fail.h"

namespace weft::models {

std::string read_file(const std::string& path, std::uintmax_t max_bytes) {
  if (path.find('\0') != std::string::npos) fail(ErrorKind::argument, "a path holds a zero byte");
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) {
    fail(ErrorKind::io, "cannot read '{}': {}", path,
         error == std::errc::not_supported ? "it is not a regular file" : error.message());
  }
  if (size > max_bytes) {
    fail(ErrorKind::format, "'{}' has {} bytes, and the limit is {}", path, size, max_bytes);
  }
  return os::read_file(path, size);
}

std::string_view impostor_in(std::string_view content) {
  if (content.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, and not the file itself; run `git lfs pull` to fetch that";
  }
  if (is_utf16(content)) return "UTF-16 text; save it as UTF-8";
  const std::string_view text = without_byte_order_mark(content);
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return "empty";
  return text[first] == '<' ? "an HTML page" : "";
}

}  // namespace weft::models
