// An op that a plan treats as it treats a built-in product: its weight is packed ahead, a repeated
// call is merged with the first, and the ops that follow it run in its own kernel.

#include <weft/accessor.h>
#include <weft/compile.h>
#include <weft/epilogue.h>
#include <weft/op.h>
#include <weft/threads.h>
#include <weft/tile.h>

#include "checking.h"

using namespace weft;

constexpr std::int64_t side = 16;  // Of the square of results that one block of the kernel makes.

/// `finish` stands for whatever elementwise ops follow the op.
void distances_block(const Finish& finish, tile::Out out, tile::In points, tile::In columns) {
  const auto row = tile::block_id(0) * side;
  const auto column = tile::block_id(1) * side;
  auto total = tile::zeros({side, side}, out.tile_dtype());
  tile::loop(0, points.size(1), 1, {total}, [&](auto k) {
    const auto gap = points.load({row, k}, {side, 1}) - columns.load({k, column}, {1, side});
    total = total + gap * gap;
  });
  const auto steps = tile::arange(side);
  out.store({row, column},
            finish(total, {reshape(row + steps, {side, 1}), reshape(column + steps, {1, side})}));
}
const EpilogueKernel distances_kernel("distances", distances_block);

/// From points of [n, features] and centers of [k, features], their squared distances: [n, k].
class Distances final : public Op {
 public:
  std::string_view name() const override { return "distances"; }

  Specs outputs(const Specs& in) const override {
    if (in.size() != 2 || in[0].dim() != 2 || in[1].dim() != 2 || in[0].size(1) != in[1].size(1)) {
      throw Error(ErrorKind::shape, "expected two matrices with rows of one length");
    }
    if (in[0].dtype != DType::f32 || in[1].dtype != DType::f32) {
      throw Error(ErrorKind::dtype, "expected f32");
    }
    return {Spec(DType::f32, {in[0].size(0), in[1].size(0)})};
  }

  // `pure` lets a plan merge equal calls, and ask the questions below.
  Traits traits() const override {
    return {.pure = true, .cpu_epilogue = true, .portable_epilogue = true};
  }

  // The loops read one feature of all centers at a time, so constant centers are stored by columns.
  Tensors prepacked(const Tensors& in, Positions constant) const override {
    if (!constant.contains(1)) return {};
    return apply(*this, {in[0], in[1].transpose(0, 1).contiguous().transpose(0, 1)});
  }

  // Each row of the result comes from that row of the points alone, so a batch may be padded.
  std::optional<InputAxes> independent_along(const Specs& /*in*/, int axis) const override {
    return axis == 0 ? std::optional(InputAxes{0}) : std::nullopt;
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    return on_cpu(in, out[0], nullptr);
  }
  bool cpu_with_epilogue(const Tensors& in, const Tensors& out,
                         const Epilogue& epilogue) const override {
    return on_cpu(in, out[0], &epilogue);
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    distances_kernel.plain().launch(grid_for(out[0]), out[0], in[0], in[1].transpose(0, 1));
    return true;
  }
  bool portable_with_epilogue(const Tensors& in, const Tensors& out,
                              const Epilogue& epilogue) const override {
    epilogue.launch(distances_kernel, grid_for(out[0]), {out[0], in[0], in[1].transpose(0, 1)});
    return true;
  }

 private:
  static Shape grid_for(const Tensor& out) {
    return {(out.size(0) + side - 1) / side, (out.size(1) + side - 1) / side};
  }

  static bool on_cpu(const Tensors& in, const Tensor& out, const Epilogue* epilogue) {
    const Accessor<const float> points(in[0]);
    const Accessor<const float> centers(in[1]);
    const Accessor<float> result(out);
    const std::int64_t count = centers.size(0);
    parallel_for(points.size(0), 8, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        for (std::int64_t center = 0; center < count; ++center) result(row, center) = 0;
        for (std::int64_t feature = 0; feature < points.size(1); ++feature) {
          for (std::int64_t center = 0; center < count; ++center) {
            const float gap = points(row, feature) - centers(center, feature);
            result(row, center) += gap * gap;
          }
        }
        if (epilogue) epilogue->apply(row * count, count);  // While the row is in the cache.
      }
    });
    return true;
  }
};

Tensor distances(const Tensor& points, const Tensor& centers) {
  return apply(Distances(), {points, centers})[0];
}

void example(Device device) {
  const Tensor centers = rand({40, 6}, {.device = device});
  const Tensor widths = rand({40}, {.device = device}) + 1;
  const Tensor points = rand({21, 6}, {.device = device});
  const auto layer = compile([&](const Tensor& x) {
    return exp(-distances(x, centers) / widths) * distances(x, centers);
  });

  const Tensor expected = sum(square(points.unsqueeze(1) - centers), 2);
  expect_close("the distances", distances(points, centers), expected);
  expect_close("the layer", layer(points), exp(-expected / widths) * expected);

  const Plan plan = layer.plan(points);
  if (plan.kernel_count() != 1 || plan.constant_bytes() == 0) {
    throw std::runtime_error("expected one kernel and packed centers, got\n" + plan.explain());
  }
}

int main() { return on_every_device(example); }
