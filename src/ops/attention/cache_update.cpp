#include <weft/op.h>
#include <weft/ops/decoding.h>
#include <weft/threads.h>

#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"
#include "ops/attention/cache_checks.h"
#include "ops/linalg/matrices.h"
#include "ops/portable/cached_attention.h"

namespace weft {
namespace {

struct CacheUpdate : Op {
  enum Input : std::uint8_t { key_cache, value_cache, new_keys, new_values, position };

  std::string_view name() const override { return "update_cache"; }
  Traits traits() const override { return {.writes = {key_cache, value_cache}, .pure = true}; }

  Specs outputs(const Specs& in) const override {
    for (const Input which : {key_cache, value_cache}) {
      const Spec& cache = in[which];
      const Spec& added = in[which + new_keys];
      require_cache_dtype(added, cache);
      if (cache.dim() != 4 || added.dim() != 4 || cache.size(0) != in[position].size(0) ||
          cache.size(2) != in[key_cache].size(2) ||
          added.shape != Shape{cache.size(0), cache.size(1), in[new_keys].size(2), cache.size(3)}) {
        fail(ErrorKind::shape,
             "expected caches [batch, heads, capacity, features] and new entries [batch, heads, "
             "count, features], got {} and {} for {} and {}",
             in[new_keys].shape, in[new_values].shape, in[key_cache].shape, in[value_cache].shape);
      }
    }
    return {};
  }

  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    const std::int64_t count = in[new_keys].size(2);
    const std::int64_t capacity = in[key_cache].size(2);
    for (std::int64_t member = 0; member < in[position].size(0); ++member) {
      const std::int64_t first = entry_of(in[position], member);
      if (first < 0 || first > capacity - count) {
        fail(ErrorKind::index, "{} entries from position {} do not fit a cache of {}", count, first,
             capacity);
      }
    }
    for (const Input which : {key_cache, value_cache}) {
      for (std::int64_t member = 0; member < in[position].size(0); ++member) {
        copy_member(in[which + new_keys], in[which], member, entry_of(in[position], member));
      }
    }
    return true;
  }

  bool portable(const Tensors& in, const Tensors& /*out*/) const override {
    portable::store_in_cache(in[key_cache], in[new_keys], in[position]);
    portable::store_in_cache(in[value_cache], in[new_values], in[position]);
    return true;
  }

  static void copy_member(const Tensor& added, const Tensor& cache, std::int64_t member,
                          std::int64_t first) {
    const Shape& from = added.spec().strides;
    const Shape& to = cache.spec().strides;
    if (added.numel() == 0) return;
    if (added.dtype() != DType::f32 || to[3] != 1) {
      cache.select(0, member)
          .narrow(1, first, added.size(2))
          .copy_(added.select(0, member).to(cache.dtype()));
      return;
    }
    // This runs in each layer for each token, so it makes no views.
    const auto* source = static_cast<const float*>(address_of(added)) + member * from[0];
    const double work = static_cast<double>(added.size(2) * added.size(3)) * cpu::scalar_cost;
    parallel_for(
        added.size(1), cpu::grain_for_work(work), [&](std::int64_t head, std::int64_t end) {
          for (; head < end; ++head) {
            cpu::store_matrix<float>({source + head * from[1], from[2], from[3]}, added.size(2),
                                     added.size(3), address_of(cache), cache.dtype(),
                                     member * to[0] + head * to[1] + first * to[2], to[2]);
          }
        });
  }
};

}  // namespace

void update_cache(const Tensor& keys, const Tensor& values, const Tensor& new_keys,
                  const Tensor& new_values, const Tensor& position) {
  const OpScope scope("update_cache");
  const std::int64_t batch = keys.dim() > 0 ? keys.size(0) : 1;
  apply(CacheUpdate(), {keys, values, new_keys, new_values, for_each_member(position, batch)});
}

}  // namespace weft
