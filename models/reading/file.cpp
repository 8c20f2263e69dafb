#include "reading/file.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>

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
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  std::string content(size, '\0');
  if (!file || std::fread(content.data(), 1, size, file.get()) != size) {
    fail(ErrorKind::io, "cannot read '{}': {}", path, std::generic_category().message(errno));
  }
  return content;
}

std::string_view impostor_in(std::string_view content) {
  if (content.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, and not the file itself; run `git lfs pull` to fetch that";
  }
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff"))
    return "UTF-16 text; save it as UTF-8";
  const std::size_t first = content.find_first_not_of("\xef\xbb\xbf \t\r\n");
  if (first == std::string_view::npos) return "empty";
  return content[first] == '<' ? "an HTML page" : "";
}

}  // namespace weft::models
