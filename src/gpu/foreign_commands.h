#pragma once

#include <span>
#include <vector>

#include "gpu/context.h"

namespace weft::gpu {

/// Gives this thread exclusive use of a device's queue, for commands that the user makes in the
/// vendor's API. What they access is unknown, so barriers separate them from all other commands.
class ForeignCommands {
 public:
  explicit ForeignCommands(Context& context);
  ForeignCommands(const ForeignCommands&) = delete;
  ForeignCommands& operator=(const ForeignCommands&) = delete;
  ~ForeignCommands();

  /// Keeps the tensor's memory until the commands have finished.
  void declare(const Tensor& tensor, bool writes);

  Driver::Handles handles();
  void launch(const LoadedKernel& kernel, const Driver::Launch& launch);

 private:
  void admit();

  Context& context_;
  const Context::Lock lock_;
  Tensors tensors_;
  std::vector<Checks::Use> uses_;
};

}  // namespace weft::gpu
