#include "tensor/objects.h"

namespace weft::python {

std::unordered_map<const void*, PyObject*>& tensor_objects() {
  // Tensors may outlive the statics.
  static auto& objects = *new std::unordered_map<const void*, PyObject*>();
  return objects;
}

}  // namespace weft::python
