#pragma once

#include <cstdint>

#include <weft/autograd.h>
#include <weft/nn/module.h>

#pragma GCC visibility push(default)

// The processes that mpirun started, as one group. Without mpirun it is a group of one. Link
// weft::distributed for it.
//
// All ranks must make the same calls in the same order, with tensors of one dtype and shape. If one
// does not, or has ended, the others get an error. Results have no gradient, and GPU tensors travel
// by way of the host.
//
// With the default generator, each rank draws its own dropout masks. All other random numbers are
// the same on ranks that have the same seed.

namespace weft::distributed {

/// From 0 to size() - 1.
int rank();
int size();

enum class ReduceOp : std::uint8_t { sum, mean, prod, min, max };

/// Combines the ranks' tensors element by element. All get the same bits.
Tensor all_reduce(const Tensor& x, ReduceOp op = ReduceOp::sum);
/// The tensor of the rank `root`.
Tensor broadcast(const Tensor& x, int root = 0);
/// The ranks' tensors, stacked along a new first axis.
Tensor all_gather(const Tensor& x);
/// Waits until all ranks have come this far. It cannot be traced.
void barrier();

struct DataParallelOptions {
  /// Small gradients travel together, in messages of about this size.
  std::int64_t bucket_bytes = 25 << 20;
};

/// Trains one model on all ranks, each with its own share of every batch:
///
///     const distributed::DataParallel parallel(net);
///     adam.step(parallel.average(backward(loss)));
class DataParallel {
 public:
  /// Gives every rank the parameters and buffers of rank 0.
  explicit DataParallel(const nn::Module& model, const DataParallelOptions& options = {});

  /// With the mean over all ranks for each of the model's parameters. Those that have a gradient
  /// must be the same on all. It can be part of a compiled step.
  Gradients average(Gradients gradients) const;

  /// Gives every rank the buffers of rank 0 again, such as the statistics of batch norms.
  void broadcast_buffers() const;

 private:
  nn::Module model_;
  DataParallelOptions options_;
};

}  // namespace weft::distributed

#pragma GCC visibility pop
