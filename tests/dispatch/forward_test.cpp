// What a user's forwards are given, on each device.

#include <weft/accessor.h>
#include <weft/autograd.h>
#include <weft/op.h>
#include <weft/ops.h>
#include <weft/threads.h>

#include "support/expect.h"

namespace weft::forward_test {
namespace {

using test::has_values;
using test::throws;

/// a + b and `scale` * (a - b), with a forward for the CPU alone.
struct Butterfly : Op {
  std::string_view name() const override { return "butterfly"; }
  Specs outputs(const Specs& in) const override { return {in[0], in[0]}; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Accessor<const double> a(in[0]), b(in[1]);
    const Accessor<double> total(out[0]), difference(out[1]);
    parallel_for(a.numel(), 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        total[i] = a[i] + b[i];
        difference[i] = scale * (a[i] - b[i]);
      }
    });
    return true;
  }
  Tensors backward(const Backward& context) const override {
    return {context.grads[0] + scale * context.grads[1],
            context.grads[0] - scale * context.grads[1]};
  }

  double scale = 10;
};

TEST(Forward, HasSeveralInputsAndOutputsInAnyLayout) {
  const Tensor table = arange(1, 7, {DType::f64}).reshape({3, 2});
  const Tensors out = apply(Butterfly(), {table.slice(0, 1).transpose(0, 1), table.slice(0, 0, 2)});
  EXPECT_TRUE(has_values(out[0], {4, 7, 7, 10}));
  EXPECT_TRUE(has_values(out[1], {20, 30, 10, 20}));
  const TensorOptions tracked = {.dtype = DType::f64, .requires_grad = true};
  EXPECT_TRUE(gradcheck([](const Tensors& in) { return apply(Butterfly(), in); },
                        {tensor({1, 2}, tracked), tensor({5, 3}, tracked)}));
}

TEST(Forward, PassesOnAnErrorFromItsThreads) {
  EXPECT_TRUE(
      throws([] { apply(Butterfly(), {ones({64}, {DType::f64}), ones({63}, {DType::f64})}); },
             ErrorKind::index, {"63 is outside f64[63]"}));
}

TEST(Forward, RecordsNoGradientWhenAskedNotTo) {
  struct HalfTracked : Butterfly {
    Traits traits() const override { return {.differentiable = {1}}; }
  };
  const Tensor x = ones({2}, {.dtype = DType::f64, .requires_grad = true});
  const Tensors out = apply(HalfTracked(), {x, x});
  EXPECT_FALSE(out[0].requires_grad());
  EXPECT_TRUE(out[1].requires_grad());
  const NoGrad no_grad;
  EXPECT_FALSE(apply(Butterfly(), {x, x})[1].requires_grad());
}

/// Gives the stride and the offset of each input, as its forward saw them.
struct Layouts : Op {
  std::string_view name() const override { return "layouts"; }
  Specs outputs(const Specs& /*in*/) const override { return {Spec(DType::i64, {4})}; }
  bool portable(const Tensors& in, const Tensors& out) const override {
    out[0].copy_(
        tensor({in[0].stride(0), in[0].storage_offset(), in[1].stride(0), in[1].storage_offset()},
               {.device = out[0].device()}));
    return true;
  }
  Traits traits() const override { return {.contiguous = {1}}; }
};

TEST(Forward, SeesLayoutsAsTheyAreUnlessItAsksForContiguousOnes) {
  for (const Device device : Device::all()) {
    const Tensor view = zeros({9}, {.device = device}).slice(0, 2, {}, 3);
    EXPECT_TRUE(has_values(apply(Layouts(), {view, view})[0], {3, 2, 1, 0})) << device;
  }
}

/// Tells by its result which forward ran. It has none for f16.
struct ByDevice : Op {
  std::string_view name() const override { return "by_device"; }
  Specs outputs(const Specs& in) const override { return {in[0]}; }
  bool vulkan(const Tensors& in, const Tensors& out) const override {
    return in[0].dtype() == DType::f32 && out[0].fill_(1).defined();
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return in[0].dtype() != DType::f16 && out[0].fill_(2).defined();
  }
};

TEST(Forward, IsChosenByTheKindOfDevice) {
  for (const Device device : Device::all()) {
    SCOPED_TRACE(device);
    const auto run = [&](DType dtype) {
      return apply(ByDevice(), {zeros({1}, {dtype, device})})[0];
    };
    EXPECT_TRUE(has_values(run(DType::f32), {device.kind() == DeviceKind::vulkan ? 1.0 : 2.0}));
    EXPECT_TRUE(has_values(run(DType::i32), {2}));
    EXPECT_TRUE(throws([&] { run(DType::f16); }, ErrorKind::unsupported,
                       {"by_device", to_string(device), "f16[1]"}));
    if (device.is_cpu()) continue;
    const Tensor far = zeros({1}, {.device = device});
    EXPECT_TRUE(throws([&] { apply(ByDevice(), {far, zeros({1})}); }, ErrorKind::device,
                       {"by_device: ", to_string(device), "cpu"}));
    EXPECT_TRUE(throws([&] { Accessor<float>{far}; }, ErrorKind::device, {to_string(device)}));
  }
}

}  // namespace
}  // namespace weft::forward_test
