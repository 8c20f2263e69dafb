#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include <weft/tensor.h>
#include <weft/tile/kernel.h>

#include "core/fork.h"
#include "tile/ir.h"

namespace weft::portable {

/// The tile kernels of one elementwise function, each made on first use.
class MapKernels {
 public:
  /// Both arguments must outlive this object.
  MapKernels(const std::string& name, const tile::Function& function)
      : name_(name), function_(function) {}

  /// Computes the function of `in[i]`, or of `numbers[i]` where that is undefined. The results go
  /// to `out`, or to the leading inputs if it is empty.
  void run(const Tensors& in, std::span<const Scalar> numbers, const Tensors& out) const;

 private:
  /// Those of the outputs, and then those of the function's parameters.
  using Roles = std::vector<tile::Role>;

  const tile::Kernel& kernel_for(const Roles& roles) const;

  const std::string& name_;
  const tile::Function& function_;
  mutable Mutex mutex_;
  mutable std::map<Roles, tile::Kernel> kernels_;
};

}  // namespace weft::portable
