#pragma once

#include <memory>
#include <string>

#include <weft/device.h>
#include <weft/kernel_source.h>

#pragma GCC visibility push(default)

namespace weft::native {

/// One entry point of some source. It is a handle, which threads may share.
///
/// The source is compiled and loaded when a device first needs it, once for all its kernels, and is
/// kept in the kernel cache. So a kernel may be a static in a program that never meets a GPU.
class Kernel {
 public:
  /// In C++ the entry must be `extern "C"`. In GLSL it is `main`.
  Kernel(KernelSource source, std::string entry);

  // With no move constructor, a handle that was moved from stays valid.
  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;
  ~Kernel() = default;

  const std::string& name() const;

  /// Compiles and loads, and runs nothing.
  void precompile(Device device) const;

 private:
  friend class LaunchContext;
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace weft::native

#pragma GCC visibility pop
