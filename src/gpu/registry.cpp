#include "gpu/registry.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "core/fail.h"
#include "core/immortal.h"
#include "gpu/adapter.h"
#include "gpu/context.h"
#include "gpu/drivers/cuda/cuda.h"
#include "gpu/drivers/metal/metal.h"
#include "gpu/drivers/vulkan/vulkan.h"
#include "gpu/process.h"

namespace weft::gpu {
namespace {

struct Kind {
  DeviceKind kind;
  /// If it finds nothing, it throws the reason.
  std::vector<Adapter> (*find)();
};

constexpr std::array kinds = {
    Kind{DeviceKind::cuda, find_cuda_devices}, Kind{DeviceKind::rocm, find_rocm_devices},
    Kind{DeviceKind::metal, find_metal_devices}, Kind{DeviceKind::vulkan, find_vulkan_devices}};
constexpr std::size_t most_of_a_kind = 256;

/// The position in `kinds`, or their count for a kind that is no GPU.
std::size_t position_of(DeviceKind kind) {
  std::size_t position = 0;
  while (position < kinds.size() && kinds[position].kind != kind) ++position;
  return position;
}

/// The devices of one kind.
struct Family {
  bool searched = false;
  std::vector<Adapter> adapters;
  std::string absence;
};

struct Registry {
  std::mutex mutex;
  std::array<Family, kinds.size()> families;
};

Registry& registry() {
  static const Immortal<Registry> instance;
  return *instance;
}

// Every op looks here, so it takes no lock. Contexts are never destroyed.
constinit std::array<std::array<std::atomic<Context*>, most_of_a_kind>, kinds.size()> contexts = {};

bool is_hidden(const Kind& kind) {
  const char* allowed = std::getenv("WEFT_DEVICES");
  if (!allowed || *allowed == '\0') return false;
  std::string list = fmt::format(",{},", allowed);
  std::erase(list, ' ');
  return list.find(fmt::format(",{},", to_string(kind.kind))) == std::string::npos;
}

void search(const Kind& kind, Family& family) {
  if (is_hidden(kind)) {
    family.absence = "WEFT_DEVICES does not list it";
  } else {
    try {
      family.adapters = kind.find();
      watch_process();
    } catch (const Error& error) {
      // The reason outlasts the op that happened to ask first.
      const std::size_t name = OpScope::current().size();
      family.absence = error.what() + (name == 0 ? 0 : name + 2);
    }
  }
}

/// The caller holds the registry's lock.
Family& family_of(DeviceKind kind) {
  Family& family = registry().families[position_of(kind)];
  if (!family.searched) search(kinds[position_of(kind)], family);
  family.searched = true;
  return family;
}

const Adapter& adapter_of(Device device) {
  const Family& family = family_of(device.kind());
  const auto count = std::ssize(family.adapters);
  if (device.index() < count) return family.adapters[device.index()];
  fail(ErrorKind::device, "the device {} is not present: {}", device,
       count == 0 ? family.absence
                  : fmt::format("the last of its kind has the index {}", count - 1));
}

std::atomic<Context*>& slot_of(Device device) {
  return contexts[position_of(device.kind())][device.index()];
}

Device device_at(DeviceKind kind, std::size_t index) {
  return Device(fmt::format("{}:{}", to_string(kind), index));
}

void require_gpu_kind(DeviceKind kind) {
  if (position_of(kind) >= kinds.size()) {
    fail(ErrorKind::argument, "expected the kind cuda, rocm, metal or vulkan");
  }
}

}  // namespace

std::vector<Device> devices() {
  const std::lock_guard lock(registry().mutex);
  std::vector<Device> found;
  for (const Kind& kind : kinds) {
    const std::size_t count = family_of(kind.kind).adapters.size();
    for (std::size_t i = 0; i < count; ++i) found.push_back(device_at(kind.kind, i));
  }
  return found;
}

DeviceInfo info_of(Device device) {
  const std::lock_guard lock(registry().mutex);
  return adapter_of(device).info;
}

std::string absence_of(DeviceKind kind) {
  require_gpu_kind(kind);
  const std::lock_guard lock(registry().mutex);
  const Family& family = family_of(kind);
  return family.adapters.empty() ? family.absence : "";
}

Context& context_of(Device device) {
  std::atomic<Context*>& slot = slot_of(device);
  if (Context* context = slot.load(std::memory_order_acquire)) return *context;
  enter_driver();
  const std::lock_guard lock(registry().mutex);
  if (!slot) {
    const Adapter& adapter = adapter_of(device);
    slot = new Context(adapter.info, adapter.open());
    watch_process();
  }
  return *slot;
}

void drain_all() noexcept {
  for (const auto& family : contexts) {
    for (const std::atomic<Context*>& slot : family) {
      if (Context* context = slot.load(std::memory_order_acquire)) context->drain();
    }
  }
}

}  // namespace weft::gpu

namespace weft {

Allocator& Allocator::of_gpu(Device device) { return gpu::context_of(device).allocator(); }

Device add_device(DeviceKind kind, DeviceInfo info, std::unique_ptr<Driver> driver) {
  const OpScope scope("add_device");
  gpu::require_gpu_kind(kind);
  if (!driver) fail(ErrorKind::argument, "the driver is null");
  for (const std::int64_t blocks : driver->capabilities().max_grid) {
    if (blocks < 1) fail(ErrorKind::argument, "max_grid must be positive, but holds {}", blocks);
  }
  const std::lock_guard lock(gpu::registry().mutex);
  std::vector<gpu::Adapter>& adapters = gpu::family_of(kind).adapters;
  if (adapters.size() == gpu::most_of_a_kind) {
    fail(ErrorKind::device, "a kind has at most {} devices", gpu::most_of_a_kind);
  }
  const Device device = gpu::device_at(kind, adapters.size());
  auto context = std::make_unique<gpu::Context>(info, std::move(driver));
  adapters.push_back({std::move(info), nullptr});
  gpu::slot_of(device) = context.release();
  gpu::watch_process();
  return device;
}

}  // namespace weft
