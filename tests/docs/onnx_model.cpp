// The examples of docs/onnx.md run in a folder that has their model.

#include "support/onnx_bytes.h"
#include "support/scratch_folder.h"

namespace weft::test {
namespace {

const struct ModelFolder : ScratchFolder {
  ModelFolder() {
    write("model.onnx", onnx_bytes::classifier().file());
    std::filesystem::current_path(path());
  }
} model_folder;

}  // namespace
}  // namespace weft::test
