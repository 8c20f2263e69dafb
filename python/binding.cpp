#include "binding.h"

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

NB_MODULE(weft, module) {
  using namespace weft::python;
  // An op or a schedule keeps its Python function where the garbage collector cannot see it.
  nb::set_leak_warnings(false);
  module.doc() = "A tensor library with PyTorch's semantics, autograd and layers.";
  module.attr("__version__") = WEFT_VERSION;

  // A type comes before the functions that have one as a default.
  bind_errors(module);
  bind_runtime(module);
  bind_tensor(module);
  bind_creation(module);
  bind_elementwise_ops(module);
  bind_array_ops(module);
  bind_network_ops(module);
  bind_autograd(module);
  bind_compile(module);

  nb::module_ tile =
      module.def_submodule("tile", "The language of kernels that run on every device.");
  bind_tile_values(module, tile);
  bind_kernels(module, tile);
  bind_custom_ops(module);

  nb::module_ nn = module.def_submodule("nn", "Modules and layers.");
  bind_modules(nn);
  bind_layers(nn);

  nb::module_ optim = module.def_submodule("optim", "Optimizers and schedules.");
  bind_optimizers(optim);
  bind_files(module);
}
