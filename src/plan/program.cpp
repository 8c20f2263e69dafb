#include "plan/program.h"

#include <algorithm>

#include <weft/autocast.h>
#include <weft/grad_mode.h>

#include "core/modes.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

std::vector<std::shared_ptr<Constant>> run_passes(Graph& graph) {
  drop_dead_steps(graph);
  merge_common_steps(graph);
  recognize_patterns(graph);
  fold_channel_affines(graph);
  convolve_before_upsampling(graph);
  choose_layouts(graph);
  pack_weights(graph);
  std::vector<std::shared_ptr<Constant>> constants = fold_constants(graph);
  fuse_rows(graph);
  fuse_maps(graph);
  fuse_epilogues(graph);
  concatenate_in_place(graph);
  return constants;
}

}  // namespace

Program::Program(Graph traced)
    : graph(std::move(traced)), constants(run_passes(graph)), arena(graph) {
  for (const Step& step : graph.steps) {
    for (const Tensors* operands : {&step.in, &step.out}) {
      for (const Tensor& operand : *operands) {
        if (!operand.defined() || operand.device().is_cpu()) continue;
        if (std::ranges::find(gpus, operand.device()) == gpus.end())
          gpus.push_back(operand.device());
      }
    }
  }
}

void Program::refresh() const {
  const Override in_plan(thread_modes.is_in_plan, true);
  const NoGrad no_grad;
  const Autocast as_traced({});
  Constant::allocate_together(constants);
  for (const std::shared_ptr<Constant>& constant : constants) constant->refresh();
}

bool Program::would_overwrite_kept_constant() const {
  if (std::ranges::none_of(constants, &Constant::is_kept)) return false;
  Buffers stale;
  for (const std::shared_ptr<Constant>& constant : constants) {
    if (!constant->is_stale(stale)) continue;
    if (constant->is_kept()) return true;
    stale.insert(constant->storage().get());
  }
  return false;
}

std::int64_t Program::constant_bytes() const {
  std::int64_t sum = 0;
  for (const std::shared_ptr<Constant>& constant : constants) sum += constant->storage()->bytes;
  return sum;
}

}  // namespace weft::plan
