#pragma once

#include <span>

#include "binding/binding.h"

namespace weft::python {

/// The memory of an object such as `bytes`, for as long as this lives.
class LentBytes {
 public:
  explicit LentBytes(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  LentBytes(const LentBytes&) = delete;
  LentBytes& operator=(const LentBytes&) = delete;
  ~LentBytes() { PyBuffer_Release(&view_); }

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

  /// Calls `read` with the memory, and without the GIL.
  template <class Read>
  auto with(const Read& read) const {
    const ReleasedGil no_gil;
    return read(bytes());
  }

 private:
  Py_buffer view_ = {};
};

}  // namespace weft::python
