#include "gpu/context.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "core/layout.h"
#include "core/modes.h"
#include "core/profile_span.h"
#include "core/tensor_impl.h"
#include "gpu/generate.h"
#include "gpu/process.h"
#include "gpu/replay.h"

namespace weft::gpu {

Address block_of(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(impl_of(tensor).storage->data);
}

Address device_address(const Tensor& tensor) {
  return block_of(tensor) + tensor.spec().offset * size_of(tensor.dtype());
}

RangeUse access_to(const Tensor& tensor, bool writes) {
  // The range is rounded out to whole words, since an atomic operation on a narrow element rewrites
  // the word around it.
  constexpr Address word = 4;
  const Extent extent = extent_of(tensor.spec());
  const Address first = block_of(tensor) + extent.first * size_of(tensor.dtype());
  const Address end = block_of(tensor) + extent.end * size_of(tensor.dtype());
  return {first / word * word, (end + word - 1) / word * word, writes};
}

Context::Context(const DeviceInfo& info, std::unique_ptr<Driver> driver)
    : driver_(std::move(driver)),
      capabilities_(driver_->capabilities()),
      kernels_(*driver_, info),
      allocator_(*this),
      queue_(*driver_),
      pool_(*driver_, queue_),
      checks_(*driver_, queue_),
      max_grid_(capabilities_.max_grid) {}

Context::Lock Context::enter() {
  if (LaunchCapture* capture = thread_modes.capture) capture->is_repeatable = false;
  return enter_to_launch();
}

Context::Lock Context::enter_to_launch() {
  enter_driver();
  return Lock(mutex_);
}

Transfers Context::transfers() {
  const Lock lock = enter();
  return transfers_;
}

void Context::launch(const PackedLaunch& launch) {
  const Lock lock = enter_to_launch();
  if (LaunchCapture* capture = thread_modes.capture) capture->add(launch, max_grid_);
  if (!launch.failures->empty()) launch.words[status_word] = checks_.next_status();
  const auto dispatch = [&](const std::array<std::int64_t, 3>& first) {
    std::array<std::int64_t, 3> part = {};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      launch.words[axis] = first[axis];
      part[axis] = std::min(max_grid_[axis], launch.grid[axis] - first[axis]);
    }
    const bool continues = first != std::array<std::int64_t, 3>{};
    queue_.launch(
        launch.kernel,
        {*launch.kernel, part, {launch.threads_per_block, 1, 1}, std::as_bytes(launch.words)},
        launch.words_are_inline, launch.accesses, continues);
  };
  for (std::int64_t z = 0; z < launch.grid[2]; z += max_grid_[2]) {
    for (std::int64_t y = 0; y < launch.grid[1]; y += max_grid_[1]) {
      for (std::int64_t x = 0; x < launch.grid[0]; x += max_grid_[0]) dispatch({x, y, z});
    }
  }
  checks_.note_launch(launch.uses, launch.failures, launch.op);
}

void Context::limit_grid(std::int64_t blocks) {
  const Lock lock = enter();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    max_grid_[axis] = std::clamp<std::int64_t>(blocks, 1, capabilities_.max_grid[axis]);
  }
}

bool Context::multiply(const Driver::Product& product, const Tensors& factors,
                       const Tensor& result) {
  SmallVector<RangeUse, 4> accesses = {access_to(result, true)};
  SmallVector<Checks::Use, 4> uses = {{block_of(result), true}};
  for (const Tensor& factor : factors) {
    accesses.push_back(access_to(factor, false));
    uses.push_back({block_of(factor), false});
  }
  const Lock lock = enter();
  if (!queue_.multiply(product, accesses)) return false;
  checks_.note_launch(uses);
  return true;
}

void Context::upload(const Tensor& to, const Tensor& from) {
  const std::int64_t bytes = from.numel() * size_of(from.dtype());
  const auto* source = static_cast<const std::byte*>(address_of(from));
  ProfileSpan span(Activity::transfer, "upload", to.device());
  if (span) span.describe(fmt::format("{}, {} bytes", from.spec(), bytes));
  const Lock lock = enter();
  queue_.upload(device_address(to), {source, source + bytes});
  ++transfers_.uploads;
  transfers_.uploaded_bytes += bytes;
}

void Context::download(const Tensor& to, const Tensor& from) {
  const std::int64_t bytes = from.numel() * size_of(from.dtype());
  auto* target = static_cast<std::byte*>(address_of(to));
  ProfileSpan span(Activity::transfer, "download", from.device());
  Lock lock = enter();
  if (span) {
    span.describe(fmt::format("{}, {} bytes", from.spec(), bytes));
    // Wait under a span of its own, or the profile would count the queued work as transfer time.
    const ProfileSpan wait(Activity::wait, "before download", from.device());
    wait_for_all(lock);
  }
  if (download_buffers_.empty()) {
    download_buffers_.push_back(
        allocate_or_fail(*driver_, Queue::staging_bytes, Driver::Memory::staging));
  }
  // An exception below drops the buffer, but only a lost device throws there.
  const Driver::Buffer buffer = download_buffers_.back();
  download_buffers_.pop_back();
  for (std::int64_t done = 0; done < bytes; done += Queue::staging_bytes) {
    const std::int64_t size = std::min(Queue::staging_bytes, bytes - done);
    queue_.copy(buffer.address, device_address(from) + done, size);
    wait_for_all(lock);
    std::memcpy(target + done, buffer.host, size);
  }
  download_buffers_.push_back(buffer);
  if (bytes == 0) wait_for_all(lock);
  ++transfers_.downloads;
  transfers_.downloaded_bytes += bytes;
  checks_.report_for(block_of(from));
}

bool Context::fetch(const Tensor& to, Context& source, const Tensor& from) {
  if (!driver_->reaches(*source.driver_)) return false;
  const std::int64_t bytes = from.numel() * size_of(from.dtype());
  ProfileSpan span(Activity::transfer, "fetch", to.device());
  if (span) span.describe(fmt::format("{}, {} bytes", from.spec(), bytes));
  {
    Lock lock = source.enter();
    source.wait_for_all(lock);
    source.checks_.report_for(block_of(from));
  }
  Lock lock = enter();
  if (bytes > 0) queue_.copy(device_address(to), device_address(from), bytes);
  // The source's queue knows nothing of this copy, and could overwrite or reuse the memory before
  // it has finished.
  wait_for_all(lock);
  return true;
}

void Context::synchronize() {
  Lock lock = enter();
  wait_for_all(lock);
  checks_.report_for_thread();
}

Ticket Context::mark(bool starts) {
  const Lock lock = enter();
  if (starts) queue_.submit();
  return queue_.last();
}

bool Context::has_finished(Ticket ticket) {
  const Lock lock = enter();
  queue_.poll();
  return ticket <= queue_.finished();
}

void Context::wait(Ticket ticket) {
  Lock lock = enter();
  if (ticket > queue_.submitted()) queue_.submit();
  wait_for(ticket, lock);
}

void Context::report_failure(const Tensor& tensor) {
  const Lock lock = enter();
  checks_.report_for(block_of(tensor));
}

void Context::forget_failures(std::span<const Address> blocks) noexcept {
  if (!drivers_are_usable()) return;
  const Lock lock(mutex_);
  if (checks_.has_no_dependencies()) return;
  for (const Address block : blocks) checks_.forget(block);
}

void Context::wait_for_all(Lock& lock) {
  queue_.submit();
  wait_for(queue_.submitted(), lock);
}

void Context::wait_for(Ticket ticket, Lock& lock) {
  if (ticket <= queue_.finished()) return;
  lock.unlock();
  driver_->wait(ticket);
  lock.lock();
  queue_.wait(ticket);
}

void Context::drain() noexcept {
  try {
    Lock lock(mutex_);
    wait_for(queue_.submitted(), lock);
  } catch (const std::exception&) {
    return;  // A lost device runs nothing.
  }
}

std::int64_t Context::block_size(std::int64_t bytes) const { return MemoryPool::block_size(bytes); }

void* Context::take(std::int64_t size, std::int64_t cache_limit) {
  const Lock lock = enter();
  return reinterpret_cast<void*>(static_cast<std::uintptr_t>(pool_.take(size, cache_limit)));
}

void Context::put(void* block, std::int64_t size) noexcept {
  if (!drivers_are_usable()) return;
  const Lock lock(mutex_);
  const Address address = reinterpret_cast<std::uintptr_t>(block);
  checks_.forget(address);
  try {
    pool_.put(address, size);
  } catch (const std::bad_alloc&) {
    return;  // Leaking the block is better than ending the program.
  }
}

std::int64_t Context::cached_bytes() {
  const Lock lock = enter();
  return pool_.cached_bytes();
}

void Context::shrink(std::int64_t limit) {
  const Lock lock = enter();
  pool_.shrink(limit);
}

}  // namespace weft::gpu
