// Users' own GPU kernels: finding a device's code for one, and checking a launch.

#include <algorithm>
#include <cstring>
#include <mutex>

#include <weft/grad_mode.h>
#include <weft/native/launch_context.h>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/profile_span.h"
#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "gpu/foreign_commands.h"
#include "gpu/process.h"
#include "gpu/registry.h"

namespace weft::native {
namespace {

gpu::Context& gpu_context_of(Device device) {
  if (device.is_cpu()) fail(ErrorKind::device, "a native kernel needs a GPU, got {}", device);
  gpu::enter_driver();
  return gpu::context_of(device);
}

/// A compiler would take the text to end at a zero byte.
void require_text(std::string_view text, std::string_view what) {
  const std::size_t end = text.find('\0');
  if (end != std::string_view::npos &&
      text.find_first_not_of('\0', end) != std::string_view::npos) {
    fail(ErrorKind::argument, "{} must be text, but has a zero at byte {}", what, end);
  }
}

template <class T>
std::array<T, 3> checked_sizes(const Shape& sizes, std::string_view what, std::int64_t least,
                               const std::array<std::int64_t, 3>& most) {
  if (sizes.empty() || sizes.size() > 3) {
    fail(ErrorKind::shape, "the {} must have one to three axes, got {}", what, sizes);
  }
  std::array<T, 3> result = {1, 1, 1};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] < least || sizes[axis] > most[axis]) {
      fail(ErrorKind::shape, "the {} along axis {} must be from {} to {}, got {}", what, axis,
           least, most[axis], sizes[axis]);
    }
    result[axis] = static_cast<T>(sizes[axis]);
  }
  return result;
}

bool is_for_vulkan(Language language) {
  return language == Language::glsl || language == Language::spirv;
}

std::array<int, 3> checked_threads(const Shape& sizes, Language language, std::int64_t most) {
  const auto threads = checked_sizes<int>(sizes, "threads", 1, {most, most, most});
  const std::int64_t count = std::int64_t{threads[0]} * threads[1] * threads[2];
  if (count > most) {
    fail(ErrorKind::shape, "a block can have {} threads in all, got {}", most, sizes);
  }
  if (count > 1 && (language == Language::cuda_tile || is_for_vulkan(language))) {
    fail(ErrorKind::argument, "a kernel in {} chooses its own threads, so leave them out; got {}",
         to_string(language), sizes);
  }
  return threads;
}

}  // namespace

struct Kernel::State {
  gpu::LoadedKernel on(Device device) {
    gpu::Context& context = gpu_context_of(device);
    const std::lock_guard lock(mutex);
    for (const auto& [owner, kernel] : loaded) {
      if (owner == device) return kernel;
    }
    if (source.language != Language::spirv) require_text(source.code, "the source");
    for (const std::string& option : source.options) require_text(option, "an option");
    require_text(entry, "the kernel's name");
    const ProfileSpan span(Activity::compile, entry, device);
    return loaded.emplace_back(device, context.kernels().get(source, entry)).second;
  }

  const KernelSource source;
  const std::string entry;
  std::mutex mutex = {};
  std::vector<std::pair<Device, gpu::LoadedKernel>> loaded = {};
};

Kernel::Kernel(KernelSource source, std::string entry)
    : state_(new State{std::move(source), std::move(entry)}) {}

const std::string& Kernel::name() const { return state_->entry; }

void Kernel::precompile(Device device) const {
  const OpScope scope(name());
  state_->on(device);
}

struct LaunchContext::State {
  Device device;
  gpu::Context& context = gpu_context_of(device);
  gpu::ForeignCommands commands{context};
};

LaunchContext::LaunchContext(Device device) {
  const OpScope scope("LaunchContext");
  if (Recording::current()) {
    fail(ErrorKind::trace, "native work cannot be traced; do it in the forward of an Op");
  }
  state_.reset(new State{device});  // NOLINT(modernize-make-unique): it is an aggregate
}

LaunchContext::~LaunchContext() = default;

void* LaunchContext::stream() { return state_->commands.handles().stream; }

void* LaunchContext::device() { return state_->commands.handles().device; }

void* LaunchContext::declare(const Tensor& tensor, std::optional<DType> dtype, bool writes) {
  const OpScope scope(writes ? "LaunchContext::write" : "LaunchContext::read");
  const Spec& spec = tensor.spec();
  if (spec.device != state_->device) {
    fail(ErrorKind::device, "the launch is on {}, but {} is on {}", state_->device, spec,
         spec.device);
  }
  if (dtype && dtype != spec.dtype) {
    fail(ErrorKind::dtype, "expected a tensor of {}, got {}", *dtype, spec);
  }
  if (!has_data(tensor)) fail(ErrorKind::trace, "{} escaped from a trace, and has no data", spec);
  if (writes) {
    if (tensor.requires_grad() && is_grad_enabled()) {
      fail(ErrorKind::autograd, "a tracked tensor cannot be written; use an Op or a NoGrad scope");
    }
    if (overlaps_itself(spec)) {
      fail(ErrorKind::argument, "the destination {} overlaps itself (strides {}); clone() it", spec,
           spec.strides);
    }
    impl_of(tensor).storage->version.fetch_add(1, std::memory_order_relaxed);
  }
  state_->commands.declare(tensor, writes);
  return reinterpret_cast<void*>(static_cast<std::uintptr_t>(gpu::device_address(tensor)));
}

void LaunchContext::append(std::vector<std::byte>& bytes, const void* value, std::size_t size,
                           std::size_t alignment) {
  const std::size_t offset = (bytes.size() + alignment - 1) / alignment * alignment;
  bytes.resize(offset + size);
  std::memcpy(bytes.data() + offset, value, size);
}

void LaunchContext::launch_packed(const Kernel& kernel, const Grid& grid,
                                  std::vector<std::byte> arguments) {
  const OpScope scope(kernel.name());
  const Capabilities& can = state_->context.capabilities();
  const Language language = kernel.state_->source.language;
  const auto blocks = checked_sizes<std::int64_t>(grid.blocks, "blocks", 0, can.max_grid);
  const auto threads = checked_threads(grid.threads, language, can.max_threads_per_block);
  constexpr std::int64_t most_shared_bytes = std::int64_t{1} << 30;
  if (grid.shared_bytes < 0 || grid.shared_bytes > most_shared_bytes) {
    fail(ErrorKind::argument, "the device cannot give the kernel {} more bytes of shared memory",
         grid.shared_bytes);
  }
  // Push constants come in whole words.
  if (is_for_vulkan(language)) arguments.resize(round_up(std::ssize(arguments), 4));
  if (std::ssize(arguments) > can.inline_argument_bytes) {
    fail(ErrorKind::argument, "the device passes {} bytes of arguments, got {}",
         can.inline_argument_bytes, arguments.size());
  }
  const gpu::LoadedKernel loaded = kernel.state_->on(state_->device);
  if (std::find(blocks.begin(), blocks.end(), 0) != blocks.end()) return;
  state_->commands.launch(loaded, {*loaded, blocks, threads, arguments, grid.shared_bytes});
}

}  // namespace weft::native
