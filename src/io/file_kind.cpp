#include "io/file_kind.h"

#include <algorithm>
#include <array>

#include <weft/encoding.h>

namespace weft {
namespace {

struct Signature {
  std::string_view start;
  std::string_view kind;
};

constexpr std::array<Signature, 18> signatures = {{
    {"version https://git-lfs",
     "a Git LFS pointer, and not the file itself; run `git lfs pull` to fetch that"},
    {"PK\x03\x04", "a zip archive, such as a PyTorch .pt or a NumPy .npz file"},
    {"\x80\x02\x8a\x0a", "in the legacy format of PyTorch"},
    {"\x80\x02}", "a plain Python pickle"},
    {"\x80\x03}", "a plain Python pickle"},
    {"\x80\x04\x95", "a plain Python pickle"},
    {"\x80\x05\x95", "a plain Python pickle"},
    {"\x89PNG", "a PNG image"},
    {"\xff\xd8\xff", "a JPEG image"},
    {"\x28\xb5\x2f\xfd", "compressed with Zstandard"},
    {"BZh9", "compressed with bzip2"},
    {"\x93NUMPY", "a NumPy .npy file"},
    {"GGUF", "a GGUF file"},
    {"lmgg", "in the GGML format, which came before GGUF"},
    {"fmgg", "in the GGMF format, which came before GGUF"},
    {"tjgg", "in the GGJT format, which came before GGUF"},
    {"\x89HDF", "an HDF5 file"},
    {"\x1f\x8b\x08", "compressed with gzip"},
}};

bool is_text(std::string_view bytes) {
  return std::none_of(bytes.begin(), bytes.end(), [](unsigned char byte) {
    const bool is_control = byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
    return is_control || byte > 0xf4;  // UTF-8 has no such byte.
  });
}

}  // namespace

std::string_view guess_file_kind(std::string_view content) {
  if (content.empty()) return "empty";
  for (const auto& [start, kind] : signatures) {
    if (content.starts_with(start)) return kind;
  }
  constexpr std::size_t tar_signature_at = 257;
  if (content.size() > tar_signature_at && content.substr(tar_signature_at).starts_with("ustar"))
    return "a tar archive";
  // A protocol buffer, whose first field is a small version and whose second is a name or a graph.
  if (content.size() > 8 && content[0] == 8 && content[1] > 0 && content[1] < 32 &&
      (content[2] == 0x12 || content[2] == 0x3a)) {
    return "an ONNX model";
  }
  const std::string_view head = content.substr(0, 256);
  if (head.size() < 8 || !is_text(head)) return {};
  const std::string_view text = without_byte_order_mark(head);
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && text[first] == '<') {
    return "an HTML page, perhaps from a download that failed";
  }
  return "text";
}

}  // namespace weft
