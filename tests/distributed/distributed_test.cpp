// These run alone, and under mpirun with two and three ranks.

#include <gtest/gtest.h>

#include <cmath>

#include <weft/distributed.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/interrupting.h"
#include "support/scratch_folder.h"

namespace weft::test::distributed_test {
namespace {

using namespace distributed;

TEST(Group, HasTheSizeThatWasLaunched) {
  const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE");
  EXPECT_EQ(size(), launched ? std::stoi(launched) : 1);
  barrier();
  EXPECT_TRUE(matches(all_gather(tensor(rank())), arange(size())));
}

TEST(Collectives, CombineEveryDtypeAndLayout) {
  const int n = size();
  for (const DType dtype :
       {DType::u8, DType::i32, DType::i64, DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Tensor base = arange(6).view({2, 3}).transpose(0, 1);
    const Tensor mine = (base + rank()).to(dtype);
    const Tensor everyones = base + arange(n).view({n, 1, 1});
    EXPECT_TRUE(matches(all_gather(mine), everyones.to(dtype)));
    EXPECT_TRUE(matches(all_reduce(mine), sum(everyones, 0).to(dtype)));
    EXPECT_TRUE(matches(all_reduce(mine, ReduceOp::prod), prod(everyones, 0).to(dtype)));
    EXPECT_TRUE(matches(all_reduce(mine, ReduceOp::min), base.to(dtype)));
    EXPECT_TRUE(matches(all_reduce(mine, ReduceOp::max), (base + (n - 1)).to(dtype)));
    EXPECT_TRUE(matches(broadcast(mine, n - 1), (base + (n - 1)).to(dtype)));
  }
  EXPECT_EQ(all_reduce(tensor(1.0 * rank()), ReduceOp::mean).item(), (n - 1) / 2.0);
  EXPECT_EQ(all_gather(zeros({0, 2})).shape(), Shape({n, 0, 2}));
}

TEST(Collectives, KeepAnyRanksNaN) {
  for (int odd = 0; odd < size(); ++odd) {
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      EXPECT_TRUE(std::isnan(all_reduce(tensor(rank() == odd ? NAN : 1.0F), op).item()));
    }
  }
}

TEST(Collectives, CanBeCancelledOnlyBeforeTheyStart) {
  const Tensor mine = tensor(rank() + 7);
  Tensor received;
  EXPECT_TRUE(is_cancelled_after(0, [&] { received = broadcast(mine, 0); }));
  ASSERT_FALSE(is_cancelled_after(1, [&] { received = broadcast(mine, 0); }));
  EXPECT_EQ(received.item(), 7);
}

TEST(Collectives, RefuseBadArguments) {
  EXPECT_TRUE(throws([] { broadcast(ones({1}), size()); }, ErrorKind::argument, {"no rank"}));
  EXPECT_TRUE(throws([] { all_reduce(arange(2), ReduceOp::mean); }, ErrorKind::dtype, {"i64"}));
}

TEST(Collectives, ReportRanksThatDisagreeAndThenGoOn) {
  if (size() > 1) {
    EXPECT_TRUE(
        throws([] { all_reduce(ones({rank() + 1})); }, ErrorKind::argument, {"rank", "f32["}));
    EXPECT_TRUE(throws([] { rank() == 0 ? barrier() : void(all_gather(ones({}))); },
                       ErrorKind::argument, {"barrier", "all_gather"}));
  }
  EXPECT_EQ(all_reduce(ones({})).item(), size());
}

TEST(Group, OnlyDropoutDiffersByRankAlsoAfterResuming) {
  const auto mask = compile([](const Tensor& x) { return dropout(x); });
  const auto draw = [&] {
    return Tensors{dropout(ones({64})), mask(ones({64})), randn({8}), randperm(20)};
  };
  const ScratchFolder folder;
  const std::string path = folder / "run.safetensors";
  manual_seed(5);
  draw();
  // Each rank gets a file with the state of rank 0.
  const Generator first_ranks;
  first_ranks.set_state(broadcast(default_generator().get_state()));
  save_checkpoint(path, {.generators = {first_ranks}});
  const Tensors straight = draw();
  load_checkpoint(path, {});
  const Tensors resumed = draw();
  for (std::size_t i = 0; i < resumed.size(); ++i) {
    EXPECT_TRUE(matches(resumed[i], straight[i]));
    const Tensor all = all_gather(resumed[i]);
    for (int other = 0; other < size(); ++other) {
      EXPECT_EQ(equal(all(other), resumed[i]), i >= 2 || other == rank()) << i;
    }
  }
}

nn::Sequential network(std::uint64_t seed) {
  manual_seed(seed);
  nn::Sequential net{nn::Linear(5, 16), nn::Tanh(), nn::Linear(16, 3)};
  net.to(DType::f64);
  return net;
}

TEST(DataParallel, MatchesOneProcessWithTheWholeBatch) {
  for (const std::int64_t bucket_bytes : {1, 700, 1 << 20}) {
    for (const bool compiles : {false, true}) {
      const nn::Sequential alone = network(0);
      const nn::Sequential shared = network(rank());
      const DataParallel parallel(shared, {bucket_bytes});
      const optim::Adam alone_adam(alone.parameters(), {.lr = 0.01});
      const optim::Adam shared_adam(shared.parameters(), {.lr = 0.01});
      const auto learn = [&](const Tensor& x, const Tensor& y) {
        shared_adam.step(parallel.average(backward(cross_entropy(shared(x), y))));
      };
      const auto planned = compile(learn);

      manual_seed(9);
      for (int step = 0; step < 10; ++step) {
        const Tensor x = randn({4 * size(), 5}, {DType::f64});
        const Tensor y = randint(0, 3, {4 * size()});
        alone_adam.step(backward(cross_entropy(alone(x), y)));
        const Slice share = {4 * rank(), 4 * rank() + 4};
        compiles ? void(planned(x(share), y(share))) : learn(x(share), y(share));
      }
      for (const auto& [name, value] : shared.state_dict()) {
        EXPECT_TRUE(allclose(value, alone.state_dict().at(name), {1e-9, 1e-12})) << name;
        EXPECT_TRUE(matches(value, broadcast(value))) << name;
      }
    }
  }
}

TEST(DataParallel, SharesBuffersAndReportsGradientsThatDiffer) {
  const nn::BatchNorm1d norm(2);
  norm.running_mean.fill_(rank() + 3);
  const DataParallel parallel(norm);
  EXPECT_TRUE(matches(norm.running_mean, full({2}, 3.0)));
  if (size() == 1) return;
  const Gradients gradients = backward(sum(rank() == 0 ? norm.weight : norm.bias));
  EXPECT_TRUE(throws([&] { parallel.average(gradients); }, ErrorKind::argument, {"gradients"}));
  EXPECT_TRUE(throws([&] { parallel.average(rank() == 0 ? Gradients() : gradients); },
                     ErrorKind::argument, {"no gradients"}));
}

}  // namespace
}  // namespace weft::test::distributed_test
