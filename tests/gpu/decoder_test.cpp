#include <weft/models/decoder.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/gpu.h"
#include "support/random_llama.h"

namespace weft::test::decoder_gpu_test {
namespace {

TEST(GpuDecoder, IsNoFurtherFromTheExactModelThanTheCpuWhenQuantized) {
  const RandomLlama folder;
  const models::Tokens prompt = (arange(12) * 23).to_vector<std::int64_t>();
  const auto logits_of = [&](const models::Decoder& decoder) {
    models::Sequence sequence(decoder, 16);
    Tensors rows = {sequence.append_all(prompt).to(Device())};
    for (const std::int64_t token : {7, 8, 9})
      rows.push_back(sequence.append_all({token}).to(Device()));
    return cat(rows, 0);
  };
  const Tensor exact = logits_of(models::Decoder(folder.path()));
  const auto error_on = [&](Device device) {
    const models::Decoder decoder(folder.path(), {device});
    nn::quantize(decoder, BlockFormat::named("q8_0"));
    const Tensor error = logits_of(decoder) - exact;
    return sqrt(mean(error * error)).item();
  };
  const double on_cpu = error_on(Device());
  EXPECT_LT(on_cpu, 0.05);  // The logits' deviation is 1.
  EXPECT_LE(error_on(test_gpu()), on_cpu);
}

}  // namespace
}  // namespace weft::test::decoder_gpu_test
