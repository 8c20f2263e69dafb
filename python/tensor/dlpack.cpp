// Python's protocol for DLPack, in which a capsule carries the loan, and NumPy on top of it.

#include <nanobind/stl/pair.h>

#include <array>

#include <weft/dlpack.h>
#include <weft/error.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {
namespace {

using Pair = std::pair<int, int>;

constexpr Pair cpu_place = {1, 0};

template <class Managed>
constexpr const char* fresh =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* used =
    std::is_same_v<Managed, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

/// Renaming a capsule says that its loan has been taken.
template <class Managed>
Tensor take_loan(PyObject* capsule) {
  auto* lent = static_cast<Managed*>(PyCapsule_GetPointer(capsule, fresh<Managed>));
  PyCapsule_SetName(capsule, used<Managed>);
  return from_dlpack(lent);
}

template <class Managed>
nb::object in_capsule(Managed* lent) {
  return nb::steal(PyCapsule_New(lent, fresh<Managed>, [](PyObject* capsule) noexcept {
    if (PyCapsule_IsValid(capsule, fresh<Managed>)) take_loan<Managed>(capsule);
  }));
}

Pair place_of(const Tensor& x) {
  // DLPack's numbers, in the order of DeviceKind.
  constexpr std::array kinds = {1, 2, 10, 8, 7};
  return {kinds.at(static_cast<std::size_t>(x.device().kind())), x.device().index()};
}

nb::object lend(Tensor x, nb::handle /*stream*/, std::optional<Pair> max_version,
                std::optional<Pair> place, std::optional<bool> copy) {
  try {
    if (place && *place != cpu_place)
      throw Error(ErrorKind::device, "weft lends memory only on the CPU");
    {
      const ReleasedGil no_gil;
      if (place && copy != false) x = x.to(Device());
      if (copy == true) x = x.detach().clone();
    }
    return max_version && max_version->first >= 1 ? in_capsule(to_dlpack_versioned(x))
                                                  : in_capsule(to_dlpack(x));
  } catch (const Error& error) {
    if (error.is_transient()) throw;
    throw nb::buffer_error(error.what());
  }
}

nb::object capsule_of(nb::handle array) {
  if (PyCapsule_CheckExact(array.ptr())) return nb::borrow(array);
  if (!nb::hasattr(array, "__dlpack__")) fail_type("an array with __dlpack__", array);
  try {
    return array.attr("__dlpack__")("max_version"_a = Pair(1, 1));
  } catch (const nb::python_error& error) {
    // Libraries from before DLPack 1.0 do not know the argument.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return array.attr("__dlpack__")();
}

Tensor borrow(nb::handle array) {
  const nb::object capsule = capsule_of(array);
  if (PyCapsule_IsValid(capsule.ptr(), fresh<DLManagedTensorVersioned>))
    return take_loan<DLManagedTensorVersioned>(capsule.ptr());
  if (PyCapsule_IsValid(capsule.ptr(), fresh<DLManagedTensor>))
    return take_loan<DLManagedTensor>(capsule.ptr());
  throw Error(ErrorKind::argument, "from_dlpack: the capsule is not DLPack's, or has been used");
}

nb::object numpy(const char* function) { return nb::module_::import_("numpy").attr(function); }

}  // namespace

void bind_dlpack(nb::module_& module, nb::class_<Tensor>& tensor) {
  module.def("from_dlpack", borrow, "array"_a);
  tensor.def("__dlpack__", lend, nb::kw_only(), "stream"_a = nb::none(),
             "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
             nb::sig("def __dlpack__(self, /, *, stream: typing.Any = None, max_version: "
                     "tuple[int, int] | None = None, dl_device: tuple[int, int] | None = None, "
                     "copy: bool | None = None) -> typing.Any"));
  tensor.def("__dlpack_device__", place_of);

  tensor.def(
      "numpy", [](const Tensor& x) { return numpy("from_dlpack")(x); },
      nb::sig("def numpy(self) -> typing.Any"));
  tensor.def(
      "__array__",
      [](const Tensor& x, nb::handle dtype, std::optional<bool> copy) {
        const nb::object shared = numpy("from_dlpack")(x);
        return copy ? numpy("array")(shared, dtype, "copy"_a = *copy)
                    : numpy("asarray")(shared, dtype);
      },
      "dtype"_a = nb::none(), "copy"_a = nb::none(),
      nb::sig(
          "def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> typing.Any"));
  // Makes NumPy's numbers leave `2 * x` to the tensor.
  tensor.attr("__array_priority__") = 1000;
}

}  // namespace weft::python
