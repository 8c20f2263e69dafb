// The way from weft.models to the readers of image and audio files.

#pragma once

#include "binding/binding.h"

namespace weft::python {

/// The module weft._media, which is imported on first use. The caller holds the GIL.
inline nb::module_ media() {
  if (!WEFT_HAS_MEDIA) {
    throw Error(
        ErrorKind::unsupported,
        "this weft was built without the libraries that read image and audio files; install "
        "those that docs/installing.md lists for the models, and then weft again");
  }
  return nb::module_::import_("weft._media");
}

}  // namespace weft::python
