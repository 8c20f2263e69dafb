#pragma once

#include <cstdint>
#include <functional>

#include <weft/ops/rearrange.h>
#include <weft/threads.h>

namespace weft::models::vision {

/// The rows that `run` gives for each of so many batches, in order. On the CPU each thread runs
/// whole batches, and so waits for no other. The batches that are left over get all threads.
inline Tensor run_batches(std::int64_t count, Device device,
                          const std::function<Tensor(std::int64_t)>& run) {
  Tensors results(count);
  const std::int64_t side_by_side = device.is_cpu() ? count - count % num_threads() : 0;
  parallel_for(side_by_side, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t batch = begin; batch < end; ++batch) results[batch] = run(batch);
  });
  for (std::int64_t batch = side_by_side; batch < count; ++batch) results[batch] = run(batch);
  return cat(results);
}

}  // namespace weft::models::vision
