#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <weft/plan.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// A size that varies from call to call, such as a batch's. Inputs are padded along it to the next
/// of a few sizes, so that a few plans serve all.
///
/// Without a `fill`, results are always the eager function's: inputs are padded only where the ops
/// prove that this changes nothing, and otherwise each size gets its own plan.
struct VaryingAxis {
  struct OfInput {
    std::size_t input;
    std::int64_t axis;
    /// The value to pad with. With it the axis is always padded, and the caller must ensure that
    /// this leaves the results unchanged. The axis's other inputs get 0 unless they have a `fill`.
    std::optional<Scalar> fill = {};
  };
  struct OfOutput {
    std::size_t output;
    std::int64_t axis;
  };

  std::string name;  ///< For errors.
  std::vector<OfInput> inputs;
  /// These are trimmed to the true size again.
  std::vector<OfOutput> outputs = {};
  /// The sizes to pad to. Without any, they are the powers of two.
  std::vector<std::int64_t> buckets = {};
};

struct CompileOptions {
  /// Runs with gradients off, so that no result is tracked and tracked weights may be packed.
  bool inference = false;
  /// Functions may share a cache. By default each has its own.
  std::optional<PlanCache> cache = {};
  /// How many calls of one plan may run concurrently, each with its own scratch memory. By default
  /// it is 3 on a GPU, and the process's number of threads on the CPU.
  std::optional<int> slots = {};
  std::vector<VaryingAxis> axes = {};
};

/// While it lives, this thread's ops run at once even inside a trace, and their results can be
/// read. It is for values that follow from sizes alone. A plan captures them as they were then.
class Untraced {
 public:
  Untraced();
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();

 private:
  void* outer_;
};

/// A call that has been started.
template <class Result>
struct Submission {
  Result outputs;  ///< Ops may take them at once. Reading one on the host blocks until it is ready.
  Completion completion;
};

namespace detail {

class CompiledFunction {
 public:
  CompiledFunction(std::function<Tensors(const Tensors&)> function, const CompileOptions& options);

  // With no move constructor, a handle that was moved from stays valid.
  CompiledFunction(const CompiledFunction&) = default;
  CompiledFunction& operator=(const CompiledFunction&) = default;
  ~CompiledFunction() = default;

  Tensors call(const Tensors& inputs) const;
  std::optional<Submission<Tensors>> submit(const Tensors& inputs, bool may_wait) const;
  Plan prepare(const Specs& inputs) const;
  Plan plan_for(const Tensors& inputs) const;
  PlanCache cache() const;

 private:
  friend class weft::OwnershipGraph;
  struct State;

  /// The cache's own pointers to this function's plans.
  std::vector<const std::shared_ptr<const plan::Prepared>*> plans() const;

  std::shared_ptr<State> state_;
};

inline constexpr std::size_t most_separate_inputs = 16;

template <std::size_t>
using TensorAt = const Tensor&;

template <class Function, std::size_t... Positions>
auto result_with(std::index_sequence<Positions...>)
    -> std::invoke_result<const Function&, TensorAt<Positions>...>;

template <class Function, std::size_t Count>
using ResultWith = decltype(result_with<Function>(std::make_index_sequence<Count>()));

template <class Function, std::size_t Count>
concept TakesTensors = requires { typename ResultWith<Function, Count>::type; };

/// A function's return type when it is called with the fewest separate tensors that it accepts, or
/// else with one `Tensors`.
template <class Function, std::size_t Count = 0>
constexpr auto find_result() {
  if constexpr (Count > most_separate_inputs) {
    static_assert(
        std::invocable<const Function&, const Tensors&>,
        "compile() needs a function of tensors, or of one list of them, that is not mutable");
    return std::invoke_result<const Function&, const Tensors&>();
  } else if constexpr (TakesTensors<Function, Count>) {
    return ResultWith<Function, Count>();
  } else {
    return find_result<Function, Count + 1>();
  }
}

[[noreturn]] void fail_input_count(std::size_t count);
[[noreturn]] void fail_out_of_memory();

template <class Function, class... Arguments>
Tensors results_of(const Function& function, const Arguments&... arguments) {
  if constexpr (std::is_void_v<decltype(function(arguments...))>) {
    function(arguments...);
    return {};
  } else if constexpr (std::convertible_to<decltype(function(arguments...)), Tensor>) {
    return {Tensor(function(arguments...))};
  } else {
    return function(arguments...);
  }
}

template <std::size_t Count = 0, bool TakesAny = false, class Function>
Tensors call_with(const Function& function, const Tensors& inputs) {
  if constexpr (Count > most_separate_inputs && TakesAny) {
    fail_input_count(inputs.size());
  } else if constexpr (Count > most_separate_inputs) {
    return results_of(function, inputs);
  } else {
    if constexpr (TakesTensors<Function, Count>) {
      if (inputs.size() == Count) {
        return [&]<std::size_t... Positions>(std::index_sequence<Positions...>) {
          return results_of(function, inputs[Positions]...);
        }(std::make_index_sequence<Count>());
      }
    }
    return call_with<Count + 1, (TakesAny || TakesTensors<Function, Count>)>(function, inputs);
  }
}

}  // namespace detail

/// What `compile` gives. `Result` is `Tensor` or `Tensors`. It is a handle, which threads may
/// share.
template <class Result>
class Compiled {
 public:
  explicit Compiled(const detail::CompiledFunction& function) : function_(function) {}

  /// The first call with inputs of some dtypes, shapes and strides makes a plan for them.
  Result operator()(const Tensors& inputs) const { return unwrap(function_.call(inputs)); }

  /// Starts a call. It is asynchronous on a GPU, and synchronous on the CPU.
  Submission<Result> submit(const Tensors& inputs) const { return *start(inputs, true); }
  /// The same, but returns nothing where it would have to wait for another call.
  std::optional<Submission<Result>> try_submit(const Tensors& inputs) const {
    return start(inputs, false);
  }

  /// Makes the plan for untracked inputs like these ahead of their first call. It changes no
  /// tensor.
  Plan prepare(const Specs& inputs) const { return function_.prepare(inputs); }
  /// The plan that a call with these inputs would use.
  Plan plan(const Tensors& inputs) const { return function_.plan_for(inputs); }

  PlanCache cache() const { return function_.cache(); }

  // The same, with the inputs as separate arguments.

  template <std::convertible_to<Tensor>... Each>
  Result operator()(const Each&... each) const {
    return (*this)(Tensors{Tensor(each)...});
  }
  template <std::convertible_to<Tensor>... Each>
  Submission<Result> submit(const Each&... each) const {
    return submit(Tensors{Tensor(each)...});
  }
  template <std::convertible_to<Tensor>... Each>
  std::optional<Submission<Result>> try_submit(const Each&... each) const {
    return try_submit(Tensors{Tensor(each)...});
  }
  template <std::convertible_to<Tensor>... Each>
  Plan plan(const Each&... each) const {
    return plan(Tensors{Tensor(each)...});
  }

 private:
  friend class OwnershipGraph;

  static Result unwrap(Tensors outputs) {
    if constexpr (std::is_same_v<Result, Tensor>) {
      return std::move(outputs[0]);
    } else {
      return outputs;
    }
  }

  std::optional<Submission<Result>> start(const Tensors& inputs, bool may_wait) const {
    std::optional<Submission<Tensors>> started = function_.submit(inputs, may_wait);
    if (!started) return {};
    return Submission<Result>{unwrap(std::move(started->outputs)), started->completion};
  }

  detail::CompiledFunction function_;
};

/// A function that does what `function` does, from a plan: its ops fused, its constants folded and
/// its memory laid out ahead.
///
/// `function` takes tensors or one `Tensors`, and returns a tensor, `Tensors` or nothing. It is run
/// only to make a plan, on tensors without data. So its tensors are read anew at each call, but its
/// plain C++ values and branches are frozen.
template <class Function>
auto compile(Function function, const CompileOptions& options = {}) {
  using Returned = typename decltype(detail::find_result<Function>())::type;
  using Result = std::conditional_t<std::convertible_to<Returned, Tensor>, Tensor, Tensors>;
  try {
    const auto on_list = [function = std::move(function)](const Tensors& inputs) {
      return detail::call_with(function, inputs);
    };
    return Compiled<Result>(detail::CompiledFunction(on_list, options));
  } catch (const std::bad_alloc&) {
    detail::fail_out_of_memory();
  }
}

}  // namespace weft

#pragma GCC visibility pop
