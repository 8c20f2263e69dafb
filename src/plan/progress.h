#pragma once

#include <algorithm>
#include <vector>

#include "gpu/context.h"
#include "gpu/registry.h"

namespace weft::plan {

/// The work that a call has left with GPUs.
struct Progress {
  struct Mark {
    gpu::Context* context;
    gpu::Ticket ticket;
  };

  /// Waits also for all work so far on this device, unless it has a mark.
  void mark(Device device) {
    if (device.is_cpu()) return;
    gpu::Context* context = &gpu::context_of(device);
    if (std::ranges::find(marks, context, &Mark::context) != marks.end()) return;
    marks.push_back({context, context->mark(true)});
  }

  bool is_done() const {
    return std::ranges::all_of(
        marks, [](const Mark& mark) { return mark.context->has_finished(mark.ticket); });
  }
  void wait() const {
    for (const Mark& mark : marks) mark.context->wait(mark.ticket);
  }

  std::vector<Mark> marks = {};
  /// Those whose failures the caller is told of.
  Tensors results = {};
};

}  // namespace weft::plan
