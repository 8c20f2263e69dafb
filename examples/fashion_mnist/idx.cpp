// An IDX file is two zero bytes, a type, a number of axes, a big-endian 32-bit size for each axis,
// and then the elements.

#include "idx.h"

#include <weft/ops.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

constexpr std::int64_t side = 28;
constexpr int classes = 10;
constexpr std::uint8_t type_of_bytes = 0x08;

class IdxFile {
 public:
  /// Opens `stem`, or else `stem`.gz. zlib passes a file that is not compressed through as it is.
  explicit IdxFile(const std::string& stem)
      : path_(std::filesystem::exists(stem) ? stem : stem + ".gz"),
        file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (file_) return;
    if (errno != ENOENT) fail(std::string("cannot be opened: ") + std::strerror(errno));
    throw std::runtime_error("cannot find '" + stem +
                             "', with or without .gz; install Debian's dataset-fashion-mnist, or "
                             "name the folder with --data");
  }

  /// The whole file, which must hold one or more items of the shape `item`.
  weft::Tensor read_items(weft::Shape item) {
    const auto axes = static_cast<std::uint8_t>(item.size() + 1);
    if (read(4) != std::vector<std::uint8_t>{0, 0, type_of_bytes, axes}) {
      fail("is not an IDX file of bytes with " + std::to_string(axes) + " axes");
    }
    const std::int64_t count = read_size();
    if (count == 0) fail("holds no items");
    std::int64_t bytes = count;
    for (const std::int64_t size : item) {
      if (read_size() != size) fail("does not hold items of the shape " + weft::to_string(item));
      bytes *= size;
    }
    const std::vector<std::uint8_t> elements = read(static_cast<std::size_t>(bytes));
    // Reaching the end is what makes zlib compare the checksum.
    if (gzgetc(file_.get()) != -1) fail("is longer than its header says");
    check_stream();
    item.insert(item.begin(), count);
    return weft::tensor(elements, item);
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw std::runtime_error("'" + path_ + "' " + problem);
  }

 private:
  /// Grows by pieces, so that a damaged header cannot ask for more memory than the file fills.
  std::vector<std::uint8_t> read(std::size_t count) {
    std::vector<std::uint8_t> bytes;
    while (bytes.size() < count) {
      const std::size_t piece = std::min<std::size_t>(count - bytes.size(), 1 << 20);
      bytes.resize(bytes.size() + piece);
      const std::size_t got = gzfread(&bytes[bytes.size() - piece], 1, piece, file_.get());
      check_stream();
      if (got < piece) fail("is cut off");
    }
    return bytes;
  }

  std::int64_t read_size() {
    std::int64_t size = 0;
    for (const std::uint8_t byte : read(4)) size = size * 256 + byte;
    return size;
  }

  void check_stream() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail(std::string("cannot be read: ") + std::strerror(errno));
    if (status == Z_BUF_ERROR) fail("is cut off");
    if (status != Z_OK) fail("is damaged: it cannot be decompressed");
  }

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

Dataset read_dataset(const std::string& folder, const std::string& part, weft::Device device) {
  const std::string stem = std::filesystem::path(folder) / part;
  const weft::Tensor images = IdxFile(stem + "-images-idx3-ubyte").read_items({side, side});
  IdxFile label_file(stem + "-labels-idx1-ubyte");
  const weft::Tensor labels = label_file.read_items({});
  if (labels.size(0) != images.size(0)) {
    label_file.fail("has " + std::to_string(labels.size(0)) + " labels for " +
                    std::to_string(images.size(0)) + " images");
  }
  if (amax(labels).item() >= classes) label_file.fail("has a label above 9");
  return {images.to(device), labels.to(weft::DType::i64).to(device)};
}
