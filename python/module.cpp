// The main extension module's entry point.

#include "gil.h"
#include "sections.h"

NB_MODULE(weft, module) {
  using namespace weft::python;
  // What the program's globals and plans still hold at its exit is no leak.
  nb::set_leak_warnings(false);
  module.doc() = "A tensor library with PyTorch's semantics, autograd and layers.";
  module.attr("__version__") = WEFT_VERSION;
  follow_main_thread();

  // A type comes before the functions that have one as a default.
  bind_errors(module);
  bind_runtime(module);
  bind_profiler(module);
  bind_tensor(module);
  bind_creation(module);
  bind_elementwise_ops(module);
  bind_reduction_ops(module);
  bind_loss_ops(module);
  bind_signal_ops(module);
  bind_shape_ops(module);
  bind_indexing_ops(module);
  bind_linalg_ops(module);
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
  bind_quantized(module, nn);

  nb::module_ optim = module.def_submodule("optim", "Optimizers and schedules.");
  bind_optimizers(optim);

  nb::module_ utils = module.def_submodule("utils", "Data loading and activation checkpointing.");
  bind_gradient_tools(module, utils);
  bind_module_hooks(nn);
  bind_module_tree(nn);
  bind_data(utils);
  bind_averaging(optim);
  bind_files(module);
#ifdef WEFT_HAS_ONNX
  nb::module_ onnx = module.def_submodule("onnx", "Models from ONNX files.");
  bind_onnx(onnx);
#endif

  // Last, since in the stubs the methods `int`, `float` and `bool` hide those types from what
  // follows them.
  bind_conversions(module);

  // The models are a module of their own, so that only their users load libcurl.
  module.def("__getattr__", [](const nb::str& name) {
    if (!name.equal(nb::str("models")))
      throw nb::attribute_error(
          nb::str("module 'weft' has no attribute {!r}").format(name).c_str());
    return nb::module_::import_("weft.models");
  });

  // It builds on all that is bound above.
  bind_habits(module);
}
