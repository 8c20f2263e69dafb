#pragma once

#include <cstdint>
#include <string>

#include "io/mapped_file.h"
#include "io/safetensors_header.h"

namespace weft::safetensors {

/// An open file whose header has been checked. Its metadata and its tensors belong together, even
/// if another process replaces the file meanwhile.
class File {
 public:
  explicit File(const std::string& path);

  const Metadata& metadata() const { return header_.metadata; }
  StateDict tensors() const;

 private:
  void read_header();
  [[noreturn]] void fail_damaged(std::string_view cause) const;

  std::string path_;
  MappedFile file_;
  Header header_;
  std::int64_t data_start_ = 0;
};

}  // namespace weft::safetensors
