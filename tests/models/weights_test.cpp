#include <weft/memory.h>
#include <weft/models/decoder.h>
#include <weft/models/source.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::weights_test {
namespace {

namespace fs = std::filesystem;

bool is_mapped(const models::Source& source) {
  const std::int64_t before = memory::statistics().live_bytes;
  const StateDict weights = source.weights();
  return memory::statistics().live_bytes == before;
}

TEST(Weights, AreMappedByDefaultOnlyFromTheCachesBlobs) {
  const ScratchFolder cache;
  const fs::path model = cache / "models--owner--name";
  const std::string commit(40, 'c');
  const fs::path snapshot = model / "snapshots" / commit;
  fs::create_directories(snapshot);
  fs::create_directories(model / "blobs");
  save_safetensors(model / "blobs/hash", {{"w", ones({100})}});
  fs::create_symlink("../../blobs/hash", snapshot / "model.safetensors");

  setenv("HF_HUB_CACHE", cache.path().c_str(), 1);
  EXPECT_TRUE(is_mapped({"owner/name", {.revision = commit}}));
  EXPECT_FALSE(is_mapped({"owner/name", {.revision = commit, .mmap = false}}));
  fs::rename(model / "blobs/hash", snapshot / "model.safetensors");
  EXPECT_FALSE(is_mapped({"owner/name", {.revision = commit}}));
  unsetenv("HF_HUB_CACHE");

  EXPECT_FALSE(is_mapped(snapshot.string()));
  EXPECT_TRUE(is_mapped({snapshot.string(), {.mmap = true}}));
}

TEST(Weights, LeaveNoOriginalsBehindWhenConverted) {
  const PatchedModel model("llama", R"({"config.json": {"vocab_size": 20000}})");
  StateDict weights = models::Source(model.path()).weights();
  for (auto& [name, tensor] : weights) {
    if (name.ends_with("embed_tokens.weight") || name == "lm_head.weight")
      tensor = zeros({20000, tensor.size(1)}, {DType::bf16});
  }
  save(model / "model.safetensors", weights);
  weights = {};
  const models::Decoder decoder(model.path(), {.dtype = DType::f16});
  EXPECT_EQ(memory::statistics().cached_bytes, 0);
}

}  // namespace
}  // namespace weft::test::weights_test
