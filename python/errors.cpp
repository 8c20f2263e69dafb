// Each kind of error is a class that derives from weft.Error and from the closest built-in one.

#include <array>
#include <cstring>

#include <weft/error.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {
namespace {

std::array<PyObject*, static_cast<std::size_t>(ErrorKind::compile) + 1> classes;

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote a path or a damaged file.
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "backslashreplace"));
    PyErr_SetObject(classes.at(static_cast<std::size_t>(error.kind())), message.ptr());
  }
}

}  // namespace

void bind_errors(nb::module_& module) {
  const auto define = [&](const std::string& name, const nb::tuple& bases) {
    PyObject* type = PyErr_NewException(("weft." + name).c_str(), bases.ptr(), nullptr);
    if (!type) throw nb::python_error();
    module.attr(name.c_str()) = nb::handle(type);
    return type;
  };
  const nb::handle base = define("Error", nb::make_tuple(nb::handle(PyExc_Exception)));
  const auto add = [&](ErrorKind kind, const char* name, nb::handle built_in) {
    classes.at(static_cast<std::size_t>(kind)) = define(name, nb::make_tuple(base, built_in));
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
  nb::register_exception_translator(translate);
}

}  // namespace weft::python
