#include "binding/binding.h"

namespace weft::python {

Shared share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* shared) {
            if (!nb::is_alive()) return;
            const HeldGil gil;
            delete shared;
          }};
}

nb::list as_list(nb::handle results) {
  if (nb::isinstance<nb::tuple>(results) || nb::isinstance<nb::list>(results))
    return nb::list(results);
  nb::list list;
  if (!results.is_none()) list.append(results);
  return list;
}

Tensors tensors_in(nb::handle results, const char* what) {
  Tensors tensors;
  for (const nb::handle item : as_list(results)) {
    if (!nb::try_cast(item, tensors.emplace_back()))
      fail_type(std::string("tensors as ") + what, item);
  }
  return tensors;
}

void fail_type(const std::string& expected, nb::handle got) {
  throw nb::type_error(("expected " + expected + ", got " + nb::inst_name(got).c_str()).c_str());
}

}  // namespace weft::python
