#include <fmt/format.h>

#include <iostream>

#include <weft/device_info.h>
#include <weft/kernel_cache.h>
#include <weft/threads.h>

#include "commands.h"
#include "console.h"

namespace {

void print_field(std::string_view label, std::string_view value) {
  std::cout << fmt::format("  {:9}{}\n", label, value);
}

}  // namespace

void list_devices() {
  const weft::Device best = weft::Device::best();
  for (const weft::Device device : weft::Device::all()) {
    const weft::DeviceInfo info = weft::device_info(device);
    std::cout << device << (device == best ? " (best)" : "") << '\n';
    print_field("name", info.name);
    if (device.is_cpu()) {
      print_field("vectors", weft::cpu_target());
      print_field("threads", std::to_string(weft::num_threads()));
    } else {
      print_field("driver", info.driver + (info.is_software ? " (software, on the CPU)" : ""));
    }
    if (info.memory_bytes > 0) print_field("memory", readable_size(info.memory_bytes));
  }
  using enum weft::DeviceKind;
  for (const weft::DeviceKind kind : {cuda, rocm, metal, vulkan}) {
    const std::string reason = weft::why_absent(kind);
    if (!reason.empty()) std::cout << "No " << to_string(kind) << " device: " << reason << '\n';
  }
}

void show_cache() {
  const weft::kernel_cache::Info info = weft::kernel_cache::info();
  if (info.folder.empty()) {
    std::cout << "The kernel cache is off.\n";
    return;
  }
  std::cout << "kernel cache\n";
  print_field("folder", info.folder);
  print_field("entries", std::to_string(info.entries));
  print_field("size", readable_size(info.bytes));
  print_field("limit", readable_size(info.limit));
}

void clear_cache() {
  const weft::kernel_cache::Info before = weft::kernel_cache::info();
  if (before.folder.empty()) {
    std::cout << "The kernel cache is off.\n";
    return;
  }
  weft::kernel_cache::clear();
  std::cout << fmt::format("Removed {} {} ({}) from {}\n", before.entries,
                           before.entries == 1 ? "entry" : "entries", readable_size(before.bytes),
                           before.folder);
}
