#include <weft/weft.h>

#include <weft/onnx.h>

namespace {

/// A protobuf field of fewer than 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(8 * number + 2), static_cast<char>(bytes.size())} + bytes;
}

}  // namespace

int main() {
  const std::string node = field(1, "x") + field(1, "x") + field(2, "y") + field(4, "MatMul");
  const std::string graph = field(1, node) + field(11, field(1, "x")) + field(12, field(1, "y"));
  const std::string opset_17 = "\x10\x11";
  const std::string file = field(7, graph) + field(8, opset_17);
  const weft::onnx::Model model(std::as_bytes(std::span(file)));
  return sum(model.run({{"x", weft::ones({3, 3})}}).at("y")).item() == 27 ? 0 : 1;
}
