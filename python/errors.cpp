// Each kind of error is a class that derives from weft.Error and from the closest built-in one.

#include <cstring>
#include <map>
#include <stdexcept>

#include <weft/error.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {
namespace {

std::map<ErrorKind, PyObject*> classes;

/// An ordinary exception of Python, on its way through C++.
struct Raised : std::runtime_error {
  explicit Raised(const nb::python_error& raised) : runtime_error(raised.what()), error(raised) {}

  nb::python_error error;
};

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote a path or a damaged file.
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "backslashreplace"));
    PyErr_SetObject(classes.at(error.kind()), message.ptr());
  } catch (Raised& raised) {
    raised.error.restore();
  }
}

/// Python gives a signal handler the frame that it has interrupted. So a handler is told apart from
/// other functions by having its own caller among its arguments.
bool is_from_signal_handler(const nb::python_error& error) {
  for (nb::object entry = error.traceback(); entry && !entry.is_none();
       entry = entry.attr("tb_next")) {
    const nb::object frame = entry.attr("tb_frame");
    const nb::object caller = frame.attr("f_back");
    if (caller.is_none()) continue;
    for (const nb::handle local : frame.attr("f_locals").attr("values")()) {
      const bool may_be_args = PyTuple_CheckExact(local.ptr()) && nb::len(local) > 0;
      if (caller.is(may_be_args ? nb::object(local[nb::len(local) - 1]) : nb::borrow(local)))
        return true;
    }
  }
  return false;
}

}  // namespace

nb::object call_traced(nb::handle function, const nb::object& arguments) {
  try {
    return function(*arguments);
  } catch (const nb::python_error& error) {
    const bool is_cancelled = error.matches(classes.at(ErrorKind::cancelled));
    if (is_transient(error) || is_cancelled || is_from_signal_handler(error)) throw;
    throw Raised(error);
  }
}

void bind_errors(nb::module_& module) {
  const auto define = [&](const std::string& name, const nb::tuple& bases) {
    PyObject* type = PyErr_NewException(("weft." + name).c_str(), bases.ptr(), nullptr);
    if (!type) throw nb::python_error();
    module.attr(name.c_str()) = nb::handle(type);
    return type;
  };
  const nb::handle base = define("Error", nb::make_tuple(nb::handle(PyExc_Exception)));
  const auto add = [&](ErrorKind kind, const char* name, nb::handle built_in) {
    classes[kind] = define(name, nb::make_tuple(base, built_in));
  };
  add(ErrorKind::argument, "ArgumentError", PyExc_ValueError);
  add(ErrorKind::shape, "ShapeError", PyExc_ValueError);
  add(ErrorKind::dtype, "DTypeError", PyExc_TypeError);
  add(ErrorKind::device, "DeviceError", PyExc_RuntimeError);
  add(ErrorKind::index, "OutOfRangeError", PyExc_IndexError);
  add(ErrorKind::arithmetic, "UndefinedResultError", PyExc_ArithmeticError);
  add(ErrorKind::out_of_memory, "OutOfMemoryError", PyExc_MemoryError);
  add(ErrorKind::autograd, "AutogradError", PyExc_RuntimeError);
  add(ErrorKind::trace, "TraceError", PyExc_RuntimeError);
  add(ErrorKind::unsupported, "UnsupportedError", PyExc_NotImplementedError);
  add(ErrorKind::io, "FileError", PyExc_OSError);
  add(ErrorKind::format, "FormatError", PyExc_ValueError);
  add(ErrorKind::compile, "CompileError", PyExc_RuntimeError);
  add(ErrorKind::cancelled, "CancelledError", PyExc_RuntimeError);
  nb::register_exception_translator(translate);
}

}  // namespace weft::python
