#include "collector/kept_objects.h"

#include <array>
#include <unordered_map>
#include <utility>
#include <vector>

#include <weft/error.h>

namespace weft::python {
namespace {

/// By owner. The GIL guards it. An owner's `__dict__` would do too, but with one a mistake such as
/// `optimizer.lr = 0.1` would no longer be an error.
auto& kept_objects() {
  // Owners may outlive the statics.
  static auto& kept = *new std::unordered_map<const void*, std::vector<Shared>>();
  return kept;
}

int visit_kept_objects(PyObject* owner, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(owner));
  if (const auto found = kept_objects().find(owner); found != kept_objects().end()) {
    for (const Shared& object : found->second) Py_VISIT(object->ptr());
  }
  return 0;
}

int drop_kept_objects(PyObject* owner) {
  // Their finalizers may change the table, so they run once it is no longer in use.
  std::vector<Shared> dropped;
  if (const auto found = kept_objects().find(owner); found != kept_objects().end())
    dropped.swap(found->second);
  return 0;
}

}  // namespace

nb::type_slots keeps_objects() {
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(visit_kept_objects)},
       {Py_tp_clear, reinterpret_cast<void*>(drop_kept_objects)},
       {}}};
  return nb::type_slots(slots.data());
}

void keep_with(nb::handle owner, Shared object) {
  const auto [entry, is_new] = kept_objects().try_emplace(owner.ptr());
  if (is_new) {
    nb::detail::keep_alive(owner.ptr(), owner.ptr(), [](void* gone) noexcept {
      [[maybe_unused]] const auto dropped = kept_objects().extract(gone);
    });
  }
  entry->second.push_back(std::move(object));
}

nb::object KeptFunction::get() const {
  const Shared function = function_.lock();
  if (!function) throw Error(ErrorKind::argument, "the object that held this function is gone");
  return *function;
}

}  // namespace weft::python
