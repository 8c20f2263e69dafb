#include <nanobind/stl/chrono.h>

#include "models/sections.h"

namespace weft::python {
namespace {

using models::Source;

/// A download has no ops between which Ctrl-C could stop it, so its progress looks for that.
auto reporting_to(const std::optional<Callback>& progress) {
  return [progress](const models::Download& download) {
    throw_if_cancelled();
    if (!progress) return;
    const HeldGil gil;
    (*progress->function)(nb::cast(download, nb::rv_policy::copy));
  };
}

}  // namespace

Source source_of(const SourceOrName& given) {
  if (const Source* source = std::get_if<Source>(&given)) return *source;
  return {std::get<std::filesystem::path>(given), {.progress = reporting_to({})}};
}

void bind_source(nb::module_& module) {
  using models::Download;
  nb::class_<Download>(module, "Download")
      .def_ro("file", &Download::file)
      .def_ro("bytes", &Download::bytes)
      .def_ro("total_bytes", &Download::total_bytes)
      .def_ro("is_done", &Download::is_done);

  using Path = std::filesystem::path;
  const models::SourceOptions defaults;
  nb::class_<Source>(module, "Source")
      .def(
          "__init__",
          [](Source* self, const Path& name, const std::string& revision,
             const std::optional<Callback>& progress, std::chrono::milliseconds retry_wait,
             std::optional<bool> mmap) {
            const models::SourceOptions options = {revision, reporting_to(progress), retry_wait,
                                                   mmap};
            new (self) Source(name, options);
          },
          "name"_a, nb::kw_only(), "revision"_a = defaults.revision, "progress"_a = nb::none(),
          "retry_wait"_a = std::chrono::duration<double>(defaults.retry_wait).count(),
          "mmap"_a = nb::none(), NoGil())
      .def_prop_ro("name", &Source::name)
      .def(
          "find",
          [](const Source& self, const std::string& file) {
            return std::optional<Path>(self.find(file));
          },
          "file"_a, NoGil())
      .def(
          "path", [](const Source& self, const std::string& file) { return Path(self.path(file)); },
          "file"_a, NoGil())
      .def(
          "gguf_path", [](const Source& self) { return std::optional<Path>(self.gguf_path()); },
          NoGil())
      .def("weights", &Source::weights, "subfolder"_a = "", NoGil());
}

}  // namespace weft::python
