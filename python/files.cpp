#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <weft/io.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {
namespace {

using Path = std::filesystem::path;

/// Defines a function of a path, a `TrainingState` as keywords, and `Rest`.
template <class... Rest, class Function, class... Names>
void define_with_state(nb::module_& module, const char* name, Function function,
                       const Names&... names) {
  module.def(
      name,
      [function](const Path& path, const nn::Module* model,
                 const std::vector<optim::Optimizer>& optimizers,
                 const std::vector<optim::Schedule>& schedules,
                 const std::vector<Generator>& generators,
                 const std::vector<optim::LossScaler>& scalers, const Rest&... rest) {
        return function(path,
                        {model ? *model : nn::Module(), optimizers, schedules, generators, scalers},
                        {rest}...);
      },
      "path"_a, nb::kw_only(), "model"_a = nb::none(), "optimizers"_a = nb::tuple(),
      "schedules"_a = nb::tuple(), "generators"_a.sig("...") = TrainingState().generators,
      "scalers"_a = nb::tuple(), names..., NoGil());
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<FileContents> contents(module, "FileContents");
  using Entry = FileContents::Entry;
  nb::class_<Entry>(contents, "Entry")
      .def_ro("name", &Entry::name)
      .def_ro("dtype", &Entry::dtype)
      .def_ro("shape", &Entry::shape);
  using Skipped = FileContents::Skipped;
  nb::class_<Skipped>(contents, "Skipped")
      .def_ro("name", &Skipped::name)
      .def_ro("what", &Skipped::what);
  contents.def_ro("format", &FileContents::format)
      .def_ro("tensors", &FileContents::tensors)
      .def_ro("metadata", &FileContents::metadata)
      .def_ro("skipped", &FileContents::skipped);

  const Keywords reading(Field{"mmap", &ReadOptions::mmap});
  reading.define(
      module, "load",
      +[](const Path& path, const ReadOptions& options) { return load(path, options); }, "path"_a);
  module.def("inspect", [](const Path& path) { return inspect(path); }, "path"_a, NoGil());
  Keywords(Field{"metadata", &FileOptions::metadata},
           Field{"max_shard_bytes", &FileOptions::max_shard_bytes})
      .define(
          module, "save",
          +[](const Path& path, const StateDict& tensors, const FileOptions& options) {
            save(path, tensors, options);
          },
          "path"_a, "tensors"_a);

  reading.define(
      module, "load_safetensors",
      +[](const Path& path, const ReadOptions& options) { return load_safetensors(path, options); },
      "path"_a);
  module.def(
      "load_safetensors_metadata", [](const Path& path) { return load_safetensors_metadata(path); },
      "path"_a, NoGil());
  Keywords(Field{"metadata", &SaveOptions::metadata})
      .define(
          module, "save_safetensors",
          +[](const Path& path, const StateDict& tensors, const SaveOptions& options) {
            save_safetensors(path, tensors, options);
          },
          "path"_a, "tensors"_a);

  define_with_state<Metadata>(module, "save_checkpoint", save_checkpoint,
                              "metadata"_a = nb::dict());
  define_with_state(module, "load_checkpoint", load_checkpoint);
}

}  // namespace weft::python
