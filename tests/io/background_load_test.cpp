#include "io/background_load.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include <weft/compile.h>
#include <weft/io/gguf.h>
#include <weft/ops.h>
#include <weft/quantized.h>

#include "core/fail.h"
#include "core/polling.h"
#include "core/tensor_arena.h"
#include "core/tensor_impl.h"
#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::background_load_test {
namespace {

bool are_identical(const Tensor& a, const Tensor& b) {
  return a.spec() == b.spec() &&
         std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.numel() * size_of(a.dtype())) == 0;
}

/// A pending copy of a tensor. Nothing reaches its memory while `is_held`.
struct SlowCopy {
  struct State {
    std::atomic<bool> is_held = true;
    std::atomic<bool> fails = false;
  };

  explicit SlowCopy(const Tensor& original) : tensor(allocate_in_arena({original.spec()})[0]) {
    const auto held_lease = std::make_shared<int>();
    lease = held_lease;
    const auto read = [original, state = state, memory = impl_of(tensor).storage->data](
                          std::size_t, std::int64_t begin, std::span<std::byte> to) {
      if (to.data() == memory + begin) poll_until([&] { return !state->is_held; });
      if (state->fails) fail(ErrorKind::io, "the disk has gone");
      std::memcpy(to.data(), first_byte(original) + begin, to.size());
    };
    load_in_background({tensor}, read, held_lease);
  }
  SlowCopy(const SlowCopy&) = delete;
  SlowCopy& operator=(const SlowCopy&) = delete;
  ~SlowCopy() { finish(); }

  void finish() const {
    state->is_held = false;
    poll_until([&] { return lease.expired(); });
  }

  Tensor tensor;
  std::shared_ptr<State> state = std::make_shared<State>();
  std::weak_ptr<int> lease;
};

TEST(BackgroundLoad, ProductsAndLookUpsGiveTheSameBitsBeforeTheWeightIsInMemory) {
  // Several slabs, the last of which ends within a panel.
  const Tensor values = randn({2203, 1024});
  const Tensor bias = randn({2203});
  const Tensor index = tensor(std::vector<std::int64_t>{2202, 0, 17, 2191, 17, 31}, {2, 3});
  for (const char* format : {"q8_0", "f16", "bf16"}) {
    const QuantizedTensor weight = quantize(values, BlockFormat::named(format));
    const SlowCopy copy(weight.data());
    const QuantizedTensor pending(weight.format(), weight.shape(), copy.tensor);
    for (const std::int64_t tokens : {0, 1, 5, 7, 13, 40, 61}) {
      for (const DType dtype : {DType::f32, DType::bf16}) {
        const Tensor x = randn({1, tokens, 1024}).to(dtype);
        EXPECT_TRUE(
            are_identical(linear(x, pending, bias.to(dtype)), linear(x, weight, bias.to(dtype))))
            << format << " with " << tokens;
      }
    }
    const auto network = [](const QuantizedTensor& table) {
      return compile(
          [table](const Tensor& ids) { return tanh(linear(embedding(ids, table), table)); });
    };
    const auto early = network(pending);
    const Tensor expected = network(weight)(index);
    EXPECT_TRUE(are_identical(early(index), expected)) << format;
    EXPECT_TRUE(pending_reader(copy.tensor));
    copy.finish();
    EXPECT_FALSE(pending_reader(copy.tensor));
    EXPECT_TRUE(are_identical(early(index), expected)) << format;
  }
}

TEST(BackgroundLoad, AnyOtherAccessWaitsForTheValues) {
  const Tensor original = randn({3000, 1000});
  const SlowCopy copy(original);
  EXPECT_FALSE(pending_reader(copy.tensor.narrow(0, 1, 2)));
  copy.state->is_held = false;
  copy.tensor.select(0, 2999).fill_(7);
  copy.finish();
  EXPECT_TRUE(are_identical(copy.tensor.narrow(0, 0, 2999), original.narrow(0, 0, 2999)));
  EXPECT_TRUE(are_identical(copy.tensor.select(0, 2999).clone(), full({1000}, 7.0)));
}

TEST(BackgroundLoad, AFailureReachesWhoeverNeedsTheValues) {
  const Tensor original = randn({40, 64});
  const SlowCopy copy(original);
  copy.state->fails = true;
  copy.finish();
  EXPECT_THROW((void)sum(copy.tensor), Error);
  EXPECT_THROW((void)linear(ones({64}), QuantizedTensor(copy.tensor)), Error);
  copy.state->fails = false;
  EXPECT_TRUE(are_identical(copy.tensor, original));
}

class LargeGguf : public testing::Test {
 public:
  LargeGguf() {
    gguf::save(path, {},
               {{"matrix", QuantizedTensor(matrix)}, {"vector", QuantizedTensor(vector)}});
  }

  ScratchFolder folder;
  std::string path = folder / "large.gguf";
  Tensor matrix = arange(8200 * 1024, {DType::f32}).view({8200, 1024});
  Tensor vector = arange(5, {DType::f32});
};

TEST_F(LargeGguf, MayBeOverwrittenAsSoonAsLoadReturns) {
  const std::vector<gguf::NamedWeight> weights = gguf::load(path);
  std::ofstream(path) << "gone";
  EXPECT_EQ(std::filesystem::file_size(path), 4U);
  EXPECT_TRUE(are_identical(weights.at(0).weight.data(), matrix));
  EXPECT_TRUE(are_identical(weights.at(1).weight.data(), vector));
}

TEST_F(LargeGguf, IsReadAtOnceWhileSomebodyCanWriteIt) {
  std::fstream writer(path, std::ios::in | std::ios::out);
  const std::vector<gguf::NamedWeight> weights = gguf::load(path);
  writer.seekp(1 << 20) << "changed" << std::flush;
  EXPECT_TRUE(are_identical(weights.at(0).weight.data(), matrix));
}

TEST_F(LargeGguf, IsInMemoryBeforeTheProcessForks) {
  const std::vector<gguf::NamedWeight> weights = gguf::load(path);
  const pid_t child = fork();
  if (child == 0) _exit(pending_reader(weights[0].weight.data()) ? 1 : 0);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace weft::test::background_load_test
