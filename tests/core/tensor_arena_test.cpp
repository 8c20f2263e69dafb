#include "core/tensor_arena.h"

#include <gtest/gtest.h>

#include <weft/io/raw_file.h>
#include <weft/ops.h>

#include "core/tensor_impl.h"
#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::tensor_arena_test {
namespace {

TEST(Eviction, RestoresATensorAtEachReadUntilOnePinsIt) {
  const Spec spec(DType::u8, {5 << 20});
  const std::vector<Tensor> tensors = allocate_in_arena({spec, spec, spec});
  for (const Tensor& each : tensors) each.fill_(7);
  make_evictable(tensors[1]);
  const std::shared_ptr<Storage> storage = impl_of(tensors[1]).storage;
  int restorations = 0;
  const auto restore = [&](const std::shared_ptr<Storage>& memory) {
    ++restorations;
    tensor_on(memory, spec).fill_(7);
  };
  const auto is_whole = [](const Tensor& x) { return all(x == 7).item<bool>(); };
  {
    const UnpinnedRead outer(storage);
    UnpinnedRead(storage).allow_eviction(restore);
    EXPECT_TRUE(is_whole(tensor_on(outer.memory(), spec)));
  }
  EXPECT_TRUE(is_whole(tensors[0]) && is_whole(tensors[2]));
  EXPECT_EQ(restorations, 0);
  EXPECT_TRUE(is_whole(tensor_on(UnpinnedRead(storage).memory(), spec)));
  EXPECT_EQ(restorations, 1);
  EXPECT_TRUE(is_whole(tensors[1]));
  UnpinnedRead(storage).allow_eviction(restore);
  EXPECT_TRUE(is_whole(tensors[1]));
  EXPECT_EQ(restorations, 2);
}

TEST(RawFile, ReadsTensorsFromAnyOffsetAndNothingPastItsEnd) {
  const ScratchFolder folder;
  const RawFile file(folder.write("raw", std::string("\x01\x02\x01\x00\x07", 5)));
  const std::vector<Tensor> tensors =
      file.read_tensors({{1, DType::i16, {2}}, {5, DType::f32, {0, 3}}, {2, DType::boolean, {3}}});
  EXPECT_TRUE(has_values(tensors[0], {0x102, 0x700}));
  EXPECT_EQ(tensors[1].shape(), Shape({0, 3}));
  EXPECT_TRUE(has_values(tensors[2].to(DType::i32), {1, 0, 1}));

  std::byte last[2] = {};
  file.read(3, last);
  EXPECT_EQ(last[1], std::byte{7});
  EXPECT_TRUE(throws([&] { file.read(4, last); }, ErrorKind::format, {"past the end"}));
  EXPECT_TRUE(throws([&] { file.read_tensors({{~std::uint64_t{0}, DType::i16, {1}}}); },
                     ErrorKind::format, {"past the end"}));
}

}  // namespace
}  // namespace weft::test::tensor_arena_test
