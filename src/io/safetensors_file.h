#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <weft/os.h>
#include "io/mapped_file.h"
#include "io/safetensors_header.h"

namespace weft::safetensors {

/// An open file whose header has been checked. Its metadata and its tensors belong together, even
/// if another process replaces the file meanwhile.
class File {
 public:
  explicit File(const std::string& path) : File(path, MappedFile(path)) {}
  File(std::string path, MappedFile file);

  const Metadata& metadata() const { return header_.metadata; }
  StateDict tensors() const;
  Listing listing() const;

 private:
  void read_header();
  [[noreturn]] void fail_damaged(std::string_view cause) const;

  std::string path_;
  MappedFile file_;
  Header header_;
  std::int64_t data_start_ = 0;
};

// The format has no signature, and the length of a real header can look like another format's.

/// Whether it starts with a length that is within the limit, and then a JSON object.
bool is_likely(std::string_view content);
/// Whether one of those two holds, as in a damaged file.
bool could_be(std::string_view content);

std::unique_ptr<os::AtomicFile> write_uncommitted(const std::string& path, const StateDict& tensors,
                                                  const Metadata& metadata);

}  // namespace weft::safetensors
