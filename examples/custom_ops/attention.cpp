// Causal attention as a tile kernel. Each block takes some queries of one head, and passes over the
// keys with a running softmax, so the matrix of scores is never stored.

#include <limits>

#include <weft/tile.h>

#include "checking.h"

using namespace weft;

constexpr std::int64_t rows = 16;  // The queries in a block, and the keys in a round.
constexpr double infinity = std::numeric_limits<double>::infinity();

// The tensors are [heads, length, features], and a tile is `width` features wide.
const tile::Kernel attend("attend", [](tile::Out out, tile::In q, tile::In k, tile::In v,
                                       tile::Constant width) {
  const DType type = q.tile_dtype();
  const auto head = tile::block_id(0);
  const auto first = tile::block_id(1) * rows;
  const auto queries = q.load({head, first, 0}, {rows, width}) * rsqrt(cast(q.size(2), type));
  const auto positions = unsqueeze(first + tile::arange(rows), 1);

  auto largest = tile::full({rows, 1}, -infinity, type);
  auto total = tile::zeros({rows, 1}, type);
  auto result = tile::zeros({rows, width}, type);
  tile::loop(0, first + rows, rows, {largest, total, result}, [&](auto start) {
    const auto keys = k.load({head, start, 0}, {rows, width});
    const auto visible = start + tile::arange(rows) <= positions;
    const auto scores = where(visible, dot(queries, transpose(keys)), -infinity);

    // Weights are relative to the largest score so far. When that grows, earlier ones fade.
    const auto larger = maximum(largest, amax(scores, 1));
    const auto weights = exp(scores - larger);
    const auto fade = exp(largest - larger);
    total = total * fade + sum(weights, 1);
    result = dot(weights, v.load({head, start, 0}, {rows, width}), result * fade);
    largest = larger;
  });
  out.store({head, first, 0}, result / total);
});

void example(Device device) {
  const std::int64_t heads = 3;
  const std::int64_t length = 50;
  const std::int64_t features = 24;
  const Tensors qkv = randn({3, heads, length, features}).unbind();

  const Tensor out = empty({heads, length, features}, {.device = device});
  attend.launch({heads, (length + rows - 1) / rows}, out, qkv[0].to(device), qkv[1].to(device),
                qkv[2].to(device), tile::next_power_of_two(features));

  expect_close("attention", out,
               scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.is_causal = true}));
}

int main() { return on_every_device(example); }
