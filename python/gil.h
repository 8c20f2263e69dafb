// Python ends a daemon thread that asks for the GIL during its shutdown by unwinding it, which C++
// does not survive. With these guards, such a thread sleeps until the process ends.

#pragma once

#include <Python.h>

#include <chrono>
#include <thread>

namespace weft::python {

template <class Take>
auto take_gil_or_sleep(const Take& take) {
  try {
    return take();
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    take_gil_or_sleep([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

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
