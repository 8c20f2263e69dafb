#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

class InputFile;

/// A file of any format, for a loader of your own. It is a handle, which threads may share. A read
/// past its end is an error, and so is a read after the file has been written to.
class RawFile {
 public:
  /// Where a tensor's elements lie: in row-major order, and little-endian.
  struct Location {
    std::uint64_t offset;
    DType dtype;
    Shape shape;
  };

  explicit RawFile(const std::string& path);
  /// A file in memory, which must outlive it.
  explicit RawFile(std::span<const std::byte> memory);

  std::uint64_t size() const;
  /// Fills `to` from `offset` on.
  void read(std::uint64_t offset, std::span<std::byte> to) const;

  /// Copies tensors to the CPU, on all threads. If a plan packs one that nothing else has read, the
  /// packed copy replaces it in memory, until something does read it.
  std::vector<Tensor> read_tensors(const std::vector<Location>& locations) const;

 private:
  std::shared_ptr<const InputFile> file_;
};

}  // namespace weft

#pragma GCC visibility pop
