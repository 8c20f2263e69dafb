#include "gpu/foreign_commands.h"

namespace weft::gpu {

ForeignCommands::ForeignCommands(Context& context) : context_(context), lock_(context.enter()) {
  context_.driver_->attach_thread();
}

// `tensors_` is destroyed after this has counted the commands, so their memory is not reused until
// the batch with those commands has finished.
ForeignCommands::~ForeignCommands() {
  context_.queue_.count_foreign();
  context_.driver_->detach_thread();
}

void ForeignCommands::declare(const Tensor& tensor, bool writes) {
  tensors_.push_back(tensor);
  uses_.push_back({block_of(tensor), writes});
  if (tensor.numel() > 0) context_.driver_->use(block_of(tensor));
  context_.checks_.note_launch(uses_);
}

Driver::Handles ForeignCommands::handles() {
  admit();
  return context_.driver_->handles();
}

void ForeignCommands::launch(const LoadedKernel& kernel, const Driver::Launch& launch) {
  admit();
  context_.queue_.keep_loaded(kernel);
  context_.driver_->launch(launch);
}

void ForeignCommands::admit() {
  context_.queue_.admit_foreign();
  // A new batch may have begun since the tensors were declared, and the driver must hear of them
  // again.
  for (const Tensor& tensor : tensors_) {
    if (tensor.numel() > 0) context_.driver_->use(block_of(tensor));
  }
}

}  // namespace weft::gpu
