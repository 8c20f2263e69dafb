// Each of these defines one section of the package, in the file that it is named after.

#pragma once

#include "binding/casters.h"

namespace weft::python {

void bind_errors(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_habits(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_indexing(nb::class_<Tensor>& tensor);
void bind_dlpack(nb::module_& module, nb::class_<Tensor>& tensor);
void bind_values(nb::module_& module, nb::class_<Tensor>& tensor);
void bind_creation(nb::module_& module);
void bind_elementwise_ops(nb::module_& module);
void bind_reduction_ops(nb::module_& module);
void bind_loss_ops(nb::module_& module);
void bind_signal_ops(nb::module_& module);
void bind_shape_ops(nb::module_& module);
void bind_indexing_ops(nb::module_& module);
void bind_linalg_ops(nb::module_& module);
void bind_conversions(nb::module_& module);
void bind_network_ops(nb::module_& module);
void bind_spatial_ops(nb::module_& module);
void bind_autograd(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_tile_values(nb::module_& module, nb::module_& tile);
void bind_kernels(nb::module_& module, nb::module_& tile);
void bind_custom_ops(nb::module_& module);
void bind_modules(nb::module_& nn);
void bind_layers(nb::module_& nn);
void bind_spatial_layers(nb::module_& nn);
void bind_transformers(nb::module_& nn);
void bind_quantized(nb::module_& module, nb::module_& nn);
void bind_gradient_tools(nb::module_& module, nb::module_& utils);
void bind_module_hooks(nb::module_& nn);
void bind_module_tree(nb::module_& nn);
void bind_data(nb::module_& utils);
void bind_averaging(nb::module_& optim);
void bind_optimizers(nb::module_& optim);
void bind_files(nb::module_& module);
void bind_onnx(nb::module_& module);

}  // namespace weft::python
