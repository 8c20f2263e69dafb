#pragma once

#include <optional>

#include <weft/driver.h>

#include "gpu/drivers/cuda/context.h"
#include "gpu/drivers/cuda/cublas_api.h"

namespace weft::gpu::cuda {

/// A batch of matrices as BLAS knows them: column by column, with a step from one to the next.
struct BlasMatrices {
  Pointer first;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t batch_stride;
  /// Whether the product takes the transpose of what is stored.
  bool is_transposed = false;
};

/// d = a b.
struct BlasProduct {
  BlasMatrices a;
  BlasMatrices b;
  BlasMatrices d;
};

/// Rows in memory are BLAS's columns, so this is the transposed product, with its factors swapped.
/// Nothing if BLAS cannot describe a layout.
std::optional<BlasProduct> in_blas_terms(const Driver::Product& product);

/// Products by cuBLASLt on one stream. Where that does not load, it declines them all.
class Blas {
 public:
  /// Looks for no library that is newer than `newest_major`.
  Blas(const PrimaryContext& context, Handle stream, int newest_major);
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  bool multiply(const Driver::Product& product);

 private:
  /// Returns whether there is a handle.
  bool start();

  const PrimaryContext& context_;
  Handle stream_;
  const lt::Api* api_;
  Handle handle_ = nullptr;
  Pointer workspace_ = 0;
};

}  // namespace weft::gpu::cuda
