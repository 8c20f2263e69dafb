#include "gil.h"

#include "binding/casters.h"
#include "collector/graph_mirror.h"

namespace weft::python {
namespace {

/// Each look takes the GIL, for which a busy Python thread makes this one wait about 5 ms.
constexpr std::chrono::milliseconds signal_period(100);

/// The only thread on which Python runs signal handlers. The GIL guards it.
unsigned long main_thread_id = 0;

/// Python's own C handler only notes a signal. This runs the program's handler, and stops the work
/// with its exception if it raises one, such as `KeyboardInterrupt`.
bool run_signal_handlers() {
  const HeldGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  return false;
}

}  // namespace

ReleasedGil::ReleasedGil() {
  if (PyThread_get_thread_ident() == main_thread_id) {
    signals_.emplace(run_signal_handlers, signal_period);
  }
  ++calls_without_gil();
  thread_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  take_gil_or_sleep([this] { PyEval_RestoreThread(thread_); });
  --calls_without_gil();
}

void follow_main_thread() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread_id = nb::cast<unsigned long>(thread.attr("ident"));
  const auto in_child = nb::cpp_function([] { main_thread_id = PyThread_get_thread_ident(); });
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("after_in_child") = in_child);
}

}  // namespace weft::python
