#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include <weft/tensor.h>

namespace weft {

// It is public, and GCC takes a class's visibility from its first declaration.
#pragma GCC visibility push(default)
class Cancellable;
#pragma GCC visibility pop

class Recorder;
class Recycler;
struct OpenSpan;

namespace gpu {
struct LaunchCapture;
}

/// The inputs and outputs that an op's forward has been given.
struct Operands {
  const Tensors& in;
  const Tensors& out;
};

/// All that scopes such as `NoGrad` set for the calls that a thread makes inside them.
/// `parallel_for` copies it to its workers, so a new mode belongs here and in no `thread_local` of
/// its own.
struct Modes {
  bool grad_enabled = true;
  bool skips_init = false;  ///< See `nn::NoInit`.
  bool is_in_plan = false;  ///< Whether a plan's steps are running.
  std::optional<DType> autocast;
  int thread_limit = std::numeric_limits<int>::max();
  std::string_view op_name;               ///< See `OpScope`.
  const Operands* operands = nullptr;     ///< Of the innermost forward that is running.
  Recorder* recorder = nullptr;           ///< Takes ops in place of running them.
  gpu::LaunchCapture* capture = nullptr;  ///< Notes the launches on GPUs.
  Recycler* recycler = nullptr;           ///< Serves allocations on the CPU.
  OpenSpan* span = nullptr;               ///< The profiler's innermost.
  /// The innermost scope that may stop the work. Null where it must run to its end.
  const Cancellable* cancellation = nullptr;
};

inline constinit thread_local Modes thread_modes;

/// Gives a variable another value while it lives.
template <class T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

}  // namespace weft
