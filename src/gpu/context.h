#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <weft/driver.h>
#include <weft/tensor.h>

#include "core/allocator.h"
#include "gpu/checks.h"
#include "gpu/kernel_cache.h"
#include "gpu/memory_pool.h"
#include "gpu/queue.h"

namespace weft::gpu {

/// A launch whose arguments have become words, as generate.h lays them out.
struct PackedLaunch {
  const Driver::Kernel& kernel;
  std::array<std::int64_t, 3> grid;
  int threads_per_block;
  /// The block offsets and the status are still to be filled in.
  std::span<std::uint64_t> words;
  bool words_are_inline;
  std::span<const RangeUse> accesses;
  std::span<const Checks::Use> uses;
  const Checks::Failures& failures;
  std::string_view op;
};

/// One device that is in use: its driver, queue, memory and kernels. Threads may share it.
class Context final : private Allocator::Pool {
 public:
  Context(const DeviceInfo& info, std::unique_ptr<Driver> driver);

  const Capabilities& capabilities() const { return capabilities_; }
  Allocator& allocator() { return allocator_; }
  KernelCache& kernels() { return kernels_; }
  Transfers transfers();

  /// Queues the grid, in as many dispatches as it takes.
  void launch(const PackedLaunch& launch);
  /// For tests: lowers the blocks that a dispatch may have along each axis.
  void limit_grid(std::int64_t blocks);

  /// Offers the driver a product of `factors`, which include any bias. Returns whether it took it.
  bool multiply(const Driver::Product& product, const Tensors& factors, const Tensor& result);

  /// Copies between a tensor here and one on the CPU, which are dense and have the same strides.
  void upload(const Tensor& to, const Tensor& from);
  /// It waits, and throws if the values depend on a kernel that failed.
  void download(const Tensor& to, const Tensor& from);
  /// The same from another device, if the driver reaches it. Returns whether it does.
  bool fetch(const Tensor& to, Context& source, const Tensor& from);

  /// Waits for all work so far, and throws if a kernel that this thread launched has failed.
  void synchronize();
  /// The batch that ends all work so far. With `starts`, that work is started too.
  Ticket mark(bool starts);
  bool has_finished(Ticket ticket);
  void wait(Ticket ticket);
  /// Throws if the tensor depends on a kernel that has finished, and failed.
  void report_failure(const Tensor& tensor);
  /// These blocks, which lie within another, no longer depend on anything.
  void forget_failures(std::span<const Address> blocks) noexcept;

  /// Waits for the work that the device has been given, and reports nothing.
  void drain() noexcept;

 private:
  friend class ForeignCommands;
  friend class Replay;
  // Users' code runs with the lock held, and may use weft.
  using Lock = std::unique_lock<std::recursive_mutex>;

  std::int64_t block_size(std::int64_t bytes) const override;
  void* take(std::int64_t size, std::int64_t cache_limit) override;
  void put(void* block, std::int64_t size) noexcept override;
  std::int64_t cached_bytes() override;
  void shrink(std::int64_t limit) override;

  /// For all but launches and questions: no transcript can repeat what follows.
  Lock enter();
  Lock enter_to_launch();
  // These let other threads queue work in the meantime.
  void wait_for_all(Lock& lock);
  void wait_for(Ticket ticket, Lock& lock);

  const std::unique_ptr<Driver> driver_;
  const Capabilities capabilities_;
  KernelCache kernels_;
  Allocator allocator_;

  std::recursive_mutex mutex_;  // Guards the members below, and the driver.
  Queue queue_;
  MemoryPool pool_;
  Checks checks_;
  std::array<std::int64_t, 3> max_grid_;
  std::vector<Driver::Buffer> download_buffers_;  // Those that no thread is reading through.
  Transfers transfers_;
};

/// The address of the block that holds a tensor's storage.
Address block_of(const Tensor& tensor);
/// The address of a tensor's first element.
Address address_of(const Tensor& tensor);
/// What a command touches of a tensor that has elements.
RangeUse access_to(const Tensor& tensor, bool writes);

}  // namespace weft::gpu
