#pragma once

#include <span>
#include <vector>

#include "gpu/context.h"

namespace weft::gpu {

/// While it lives, its thread has a device's queue to itself, for commands that weft did not make.
/// They are ordered against all others, since no one can tell what they touch.
class ForeignCommands {
 public:
  explicit ForeignCommands(Context& context);
  ForeignCommands(const ForeignCommands&) = delete;
  ForeignCommands& operator=(const ForeignCommands&) = delete;
  ~ForeignCommands();

  /// Keeps the tensor's memory until the commands have finished.
  void declare(const Tensor& tensor, bool writes);

  Driver::Handles handles();
  void launch(const Driver::Launch& launch);

 private:
  void admit();

  Context& context_;
  const Context::Lock lock_;
  Tensors tensors_;
  std::vector<Checks::Use> uses_;
};

}  // namespace weft::gpu
