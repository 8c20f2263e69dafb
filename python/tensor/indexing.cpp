// x[...], for reading and for writing.

#include <weft/ops/creation.h>

#include "binding/binding.h"
#include "sections.h"
#include "tensor/values.h"

namespace weft::python {
namespace {

/// A bound past 64 bits is clipped, as a slice would clip it anyway.
std::optional<std::int64_t> bound_in(nb::handle object) {
  if (object.is_none()) return {};
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (PyErr_Occurred()) throw nb::python_error();
  return value;
}

Index index_in(nb::handle key, Device device) {
  if (key.is_none()) return new_axis;
  if (key.is(nb::ellipsis())) return ellipsis;
  if (nb::isinstance<Tensor>(key)) return nb::cast<Tensor>(key);
  if (nb::isinstance<nb::slice>(key)) {
    return Slice{bound_in(key.attr("start")), bound_in(key.attr("stop")),
                 bound_in(key.attr("step")).value_or(1)};
  }
  if (const std::optional<Scalar> number = number_in(key)) {
    if (number->dtype() != DType::boolean && PyIndex_Check(key.ptr())) return *bound_in(key);
  } else if (PySequence_Check(key.ptr()) && !nb::isinstance<nb::str>(key)) {
    const Tensor values = tensor_from(key);
    const ReleasedGil no_gil;
    return (values.numel() == 0 && is_floating_point(values.dtype()) ? values.to(DType::i64)
                                                                     : values)
        .to(device);
  }
  fail_type("integers, slices, ..., None, lists or tensors as indices", key);
}

std::vector<Index> indices_in(nb::handle key, Device device) {
  std::vector<Index> indices;
  for (const nb::handle each :
       nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key)) {
    indices.push_back(index_in(each, device));
  }
  return indices;
}

std::int64_t length(const Tensor& x) {
  if (x.dim() == 0) throw nb::type_error("a tensor without axes has no length");
  return x.size(0);
}

}  // namespace

void bind_indexing(nb::class_<Tensor>& tensor) {
  tensor.def("__len__", length);
  tensor.def("__iter__", [](const Tensor& x) {
    length(x);
    return nb::typed<nb::iterator, Tensor>(nb::iter(nb::cast(x.unbind())));
  });
  tensor.def(
      "__getitem__",
      [](const Tensor& x, nb::handle key) {
        const std::vector<Index> indices = indices_in(key, x.device());
        const ReleasedGil no_gil;
        return index(x, indices);
      },
      "key"_a.none());
  tensor.def(
      "__setitem__",
      [](const Tensor& x, nb::handle key, nb::handle values) {
        const std::vector<Index> indices = indices_in(key, x.device());
        const std::optional<Scalar> number = number_in(values);
        const bool is_tensor = nb::isinstance<Tensor>(values);
        const Tensor source = number      ? Tensor()
                              : is_tensor ? nb::cast<Tensor>(values)
                                          : tensor_from(values, x.dtype());
        const ReleasedGil no_gil;
        if (number) return void(x.index_put_(indices, *number));
        x.index_put_(indices, is_tensor ? source : source.to(x.device()));
      },
      "key"_a.none(), "values"_a);
}

}  // namespace weft::python
