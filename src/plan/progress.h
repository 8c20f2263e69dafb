#pragma once

#include <algorithm>
#include <vector>

#include "gpu/context.h"

namespace weft::plan {

/// The work that a call has left with GPUs.
struct Progress {
  struct Mark {
    gpu::Context* context;
    gpu::Ticket ticket;
  };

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
