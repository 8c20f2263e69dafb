// Python ends a daemon thread that asks for the GIL during its shutdown by unwinding it, which C++
// does not survive. With these guards, such a thread sleeps until the process ends.

#pragma once

#include <Python.h>

#include <chrono>
#include <optional>
#include <thread>

#include <weft/cancellation.h>

namespace weft::python {

template <class Take>
auto take_gil_or_sleep(const Take& take) {
  try {
    return take();
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

/// On the main thread, long work that runs meanwhile still lets Python handle its signals.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  // A call from a Python callback looks for signals itself, in place of the call around it.
  Uncancellable outer_call_;
  std::optional<Cancellable> signals_;
  PyThreadState* thread_;
};

/// Tells `ReleasedGil` which thread is the main one, now and after each fork.
void follow_main_thread();

class HeldGil {
 public:
  HeldGil() = default;
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_ = take_gil_or_sleep(PyGILState_Ensure);
};

}  // namespace weft::python
