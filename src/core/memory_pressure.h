// What happens before a lack of memory becomes an error.

#pragma once

#include <atomic>
#include <new>

#include <weft/error.h>

#include "core/modes.h"

namespace weft {

/// Set by the plans' layer. It frees one idle slot or plan, with `on_gpu` one that uses a GPU, and
/// returns false if there is none.
inline constinit std::atomic<bool (*)(bool on_gpu)> idle_plan_releaser = nullptr;

/// Calls `idle_plan_releaser`. It frees nothing while this thread holds a `Mutex`, since destroying
/// a plan takes locks, and runs the destructors of users' ops.
bool release_idle_plan(bool on_gpu);

/// Frees all idle plans and the CPU's cached blocks, for a request whose size is unknown.
void release_unused_memory();

/// What `std::bad_alloc` becomes.
struct HeapError : Error {
  HeapError(const Error& error, bool may_pass) : Error(error), is_worth_retrying(may_pass) {}

  /// Whether memory has been freed since, and the work has not been tried again.
  bool is_worth_retrying;
};

/// Throws a `HeapError`, even if no memory is left for its message.
[[noreturn]] void fail_heap(bool is_worth_retrying);

/// Runs `work`, and turns `std::bad_alloc` into an `Error`. First it frees what it can and runs
/// `work` once more. `work` must clear `is_repeatable` before it has an effect. The second try is
/// then left to an enclosing call of this function, if that call's work is still repeatable.
template <class Work>
auto retry_if_out_of_heap(const Work& work, const bool& is_repeatable = true) {
  for (bool is_first_try = true;; is_first_try = false) {
    // A recorder may have been left halfway through an op, so only a whole trace can be repeated.
    const auto may_retry = [&] { return is_first_try && is_repeatable && !thread_modes.recorder; };
    try {
      return work();
    } catch (const std::bad_alloc&) {
      if (is_first_try) release_unused_memory();
      if (!may_retry()) fail_heap(is_first_try);
    } catch (const HeapError& error) {
      if (!error.is_worth_retrying || !may_retry()) throw;
    }
  }
}

}  // namespace weft
