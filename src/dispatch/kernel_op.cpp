#include "dispatch/kernel_op.h"

#include <algorithm>

namespace weft {

const cpu::TileProgram& KernelVariant::on_cpu() const {
  const std::lock_guard lock(cpu_mutex_);
  if (!cpu_program_) cpu_program_ = std::make_unique<const cpu::TileProgram>(function_);
  return *cpu_program_;
}

std::shared_ptr<const gpu::Program> KernelVariant::on_gpu(Device device) const {
  const std::lock_guard lock(gpu_mutex_);
  for (const auto& [owner, program] : gpu_programs_) {
    if (owner == device) return program;
  }
  return gpu_programs_.emplace_back(device, gpu::prepare(device, function_, name_)).second;
}

bool KernelOp::portable(const Tensors& in, const Tensors& /*out*/) const {
  if (std::find(grid_.begin(), grid_.end(), 0) != grid_.end()) return true;
  const tile::Launch launch = {grid_, in, scalars_};
  if (in[0].device().is_cpu()) {
    variant_->on_cpu().run(launch);
  } else {
    gpu::launch(variant_->on_gpu(in[0].device()), launch);
  }
  return true;
}

Traits KernelOp::traits() const {
  Traits traits{.pure = true, .launch = true};
  const std::vector<tile::TensorParameter>& tensors = variant_->function().tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].is_output) traits.writes.add(i);
  }
  return traits;
}

OpParameters KernelOp::parameters() const {
  OpParameters list = {{"function", tile::to_string(variant_->function())}, {"grid", Shape(grid_)}};
  for (const Scalar scalar : scalars_) list.push_back({"scalar", scalar});
  return list;
}

}  // namespace weft
