// What is behind the public `Epilogue`. Tuned kernels take its two forms directly.

#pragma once

#include <atomic>

#include <weft/epilogue.h>

#include "cpu/elementwise/epilogue.h"
#include "ops/portable/parts/epilogue.h"

namespace weft {

struct Epilogue::State {
  const cpu::Epilogue* on_cpu = nullptr;
  portable::EpilogueCall* in_kernel = nullptr;
  std::int64_t element_count = 0;
  /// How many elements `apply` has been given.
  std::atomic<std::int64_t> applied = 0;
};

struct detail::EpilogueAccess {
  using State = Epilogue::State;
  using Definition = EpilogueKernel::Definition;

  static Epilogue wrap(State& state) { return Epilogue(state); }
  static State& state(const Epilogue& epilogue) { return *epilogue.state_; }
  static const std::shared_ptr<const Definition>& definition(const EpilogueKernel& kernel) {
    return kernel.definition_;
  }
};

}  // namespace weft
