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

}  // namespace

nb::object call_traced(nb::handle function, const nb::object& arguments) {
  try {
    return function(*arguments);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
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
