#pragma once

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <weft/tensor.h>

namespace weft {

// Public headers name these, and GCC takes a class's visibility from its first declaration.
#pragma GCC visibility push(default)
class Cancellable;
class Generator;
class Op;
class OpTape;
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

/// A module, as errors name it.
class LayerName {
 public:
  /// Its place in the model, such as "blocks.3.attention". Empty for the model itself.
  virtual std::string path() const = 0;

 protected:
  ~LayerName() = default;
};

/// All that scopes such as `NoGrad` set for the calls that a thread makes inside them.
/// `parallel_for` copies it to its workers, so a new mode belongs here and in no `thread_local` of
/// its own.
struct Modes {
  bool grad_enabled = true;
  bool skips_init = false;  ///< See `nn::NoInit`.
  bool is_in_plan = false;  ///< Whether a plan's steps are running.
  std::optional<DType> autocast = {};
  int thread_limit = std::numeric_limits<int>::max();
  std::string_view op_name = {};          ///< See `OpScope`.
  const Operands* operands = nullptr;     ///< Of the innermost forward that is running.
  Recorder* recorder = nullptr;           ///< Takes ops in place of running them.
  gpu::LaunchCapture* capture = nullptr;  ///< Notes the launches on GPUs.
  Recycler* recycler = nullptr;           ///< Serves allocations on the CPU.
  OpenSpan* span = nullptr;               ///< The profiler's innermost.
  /// The innermost scope that may stop the work. Null where it must run to its end.
  const Cancellable* cancellation = nullptr;
  const LayerName* layer = nullptr;      ///< The innermost module that is being called.
  OpTape* tape = nullptr;                ///< Notes the ops inside `checkpoint`.
  const Generator* generator = nullptr;  ///< Stands in for the default one.
  /// Called after each op. See `DetectAnomaly`.
  void (*check_results)(const Op& op, const Tensors& in, const Tensors& out) = nullptr;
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
