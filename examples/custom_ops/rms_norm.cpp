// RMS norm as a tile kernel, and the op that makes it an equal of the built-in ones.

#include <weft/autograd.h>
#include <weft/op.h>
#include <weft/tile.h>

#include "checking.h"

using namespace weft;

// One block for each row. The tile is padded with zeros, which add nothing to the sum.
const tile::Kernel normalize_rows("normalize_rows", [](tile::Out y, tile::In x,
                                                       tile::Constant width, tile::Number eps) {
  const auto row = tile::block_id(0);
  const auto v = x.load({row, 0}, {1, width});
  y.store({row, 0}, v * rsqrt(sum(v * v, 1) / x.size(1) + eps));
});

struct RmsNorm final : Op {
  std::string_view name() const override { return "my_rms_norm"; }
  OpParameters parameters() const override { return {{"eps", eps}}; }

  Specs outputs(const Specs& in) const override {
    if (in.size() != 1 || in[0].dim() != 2) throw Error(ErrorKind::shape, "expected one matrix");
    return {in[0].contiguous()};
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const std::int64_t width = tile::next_power_of_two(in[0].size(1));
    if (width > 4096) return false;
    normalize_rows.launch({in[0].size(0)}, out[0], in[0], width, eps);
    return true;
  }

  // This serves the long rows that the kernel declines, and gives the gradient.
  Tensors definition(const Tensors& in) const override {
    return {in[0] * rsqrt(mean(square(in[0]), 1, {.keepdim = true}) + eps)};
  }

  double eps = 1e-6;
};

void example(Device device) {
  for (const std::int64_t length : {300, 5000}) {
    const Tensor x = randn({20, length}, {.device = device}).requires_grad_();
    const Tensor y = apply(RmsNorm(), {x})[0];
    const Tensor expected = rms_norm(x, length, {.eps = 1e-6});
    expect_close("the norm", y, expected);
    expect_close("its gradient", backward(sum(y))[x], backward(sum(expected))[x]);
  }
}

int main() { return on_every_device(example); }
