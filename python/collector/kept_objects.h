// A Python function that C++ held would be hidden from the garbage collector, so a reference cycle
// through it would leak. Instead the Python object that wraps the C++ one keeps the function, and
// C++ refers to it weakly.

#pragma once

#include <memory>

#include "binding/binding.h"

namespace weft::python {

/// For the class of an object that keeps others.
nb::type_slots keeps_objects();

/// Keeps `object` alive for as long as `owner` is. The collector takes its reference for the
/// owner's, so each `Shared` may have only one owner.
void keep_with(nb::handle owner, Shared object);

/// A function that `keep_with` keeps. It may be copied and dropped without the GIL.
class KeptFunction {
 public:
  explicit KeptFunction(const Shared& function) : function_(function) {}

  /// It needs the GIL.
  nb::object get() const;

 private:
  std::weak_ptr<const nb::object> function_;
};

}  // namespace weft::python
