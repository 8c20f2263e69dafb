#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include <weft/native/kernel.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::native {

/// How a kernel is spread over the device. Each shape has one to three axes, x first.
struct Grid {
  Shape blocks = {1};
  /// In each block. A Vulkan shader and a CUDA Tile kernel choose their own, so leave it for those.
  Shape threads = {1};
  /// For `extern __shared__` memory, or in MSL for `[[threadgroup(0)]]`.
  std::int64_t shared_bytes = 0;
};

/// Puts work of your own into a GPU's queue, after all that weft has queued and before what it
/// queues later.
///
///     native::LaunchContext context(x.device());
///     context.launch(scale, {.blocks = {(n + 255) / 256}, .threads = {256}},
///                    context.write<float>(y), context.read<float>(x), n, 2.0f);
///
/// While it lives, the device is the current one in the vendor's API, and other threads wait to use
/// it. Keep it in a local variable, for a short time.
class LaunchContext {
 public:
  explicit LaunchContext(Device device);
  LaunchContext(const LaunchContext&) = delete;
  LaunchContext& operator=(const LaunchContext&) = delete;
  ~LaunchContext();

  /// The device's pointer to the first element, whatever the strides. The memory stays alive until
  /// the work has finished. `T` must match the dtype, or be void.
  template <class T>
  const T* read(const Tensor& tensor) {
    return static_cast<const T*>(declare(tensor, element_type<T>(), false));
  }
  /// The same for a tensor that the work writes, and may read too.
  template <class T>
  T* write(const Tensor& tensor) {
    return static_cast<T*>(declare(tensor, element_type<T>(), true));
  }

  /// A `CUstream`, a `hipStream_t`, an `id<MTLComputeCommandEncoder>` or a `VkCommandBuffer`. The
  /// last two are valid until the next op or `launch`.
  void* stream();
  /// A `CUcontext`, null in HIP, an `id<MTLDevice>` or a `VkDevice`.
  void* device();

  /// Queues a kernel. The arguments are copied as they are and laid out as in a C struct, so their
  /// types must be those of its parameters. They are a shader's push constants, and buffer 0 in
  /// MSL.
  template <class... Arguments>
  void launch(const Kernel& kernel, const Grid& grid, const Arguments&... arguments) {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...),
                  "pass numbers, plain structs, and pointers from read() and write()");
    std::vector<std::byte> bytes;
    (append(bytes, &arguments, sizeof(Arguments), alignof(Arguments)), ...);
    launch_packed(kernel, grid, std::move(bytes));
  }

 private:
  struct State;

  template <class T>
  static std::optional<DType> element_type() {
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return dtype_of<T>;
    }
  }

  static void append(std::vector<std::byte>& bytes, const void* value, std::size_t size,
                     std::size_t alignment);
  void* declare(const Tensor& tensor, std::optional<DType> dtype, bool writes);
  void launch_packed(const Kernel& kernel, const Grid& grid, std::vector<std::byte> arguments);

  std::unique_ptr<State> state_;
};

}  // namespace weft::native

#pragma GCC visibility pop
