// The entry point of weft._media, which reads files of images and audio. weft.models imports it
// when it is first given such a file, so that only then are their libraries loaded.

#include <nanobind/stl/filesystem.h>

#include <weft/models/audio.h>
#include <weft/models/image.h>

#include "binding/binding.h"

NB_MODULE(_media, module) {
  using namespace weft::python;
  follow_main_thread();

  module.def(
      "read_image",
      [](const std::filesystem::path& path) { return weft::models::read_image(path); }, NoGil());
  module.def(
      "open_audio",
      [](const std::filesystem::path& path) { return weft::models::open_audio(path); }, NoGil());
}
