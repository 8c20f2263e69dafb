#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <weft/io.h>

#include "binding/binding.h"
#include "binding/lent_bytes.h"
#include "sections.h"

namespace weft::python {
namespace {

using Path = std::filesystem::path;

/// Gives a function of a `TrainingState`, and then of `Rest`, the state's members as keywords.
template <class... Leading>
struct StateKeywords {
  template <class... Rest, class Function>
  static auto wrap(Function function) {
    return [function](const Leading&... leading, const nn::Module* model,
                      const std::vector<optim::Optimizer>& optimizers,
                      const std::vector<optim::Schedule>& schedules,
                      const std::vector<Generator>& generators,
                      const std::vector<optim::LossScaler>& scalers,
                      const std::vector<BatchSampler>& loaders,
                      const std::vector<optim::WeightAverage>& averages, const Rest&... rest) {
      const TrainingState state = {model ? *model : nn::Module(),
                                   optimizers,
                                   schedules,
                                   generators,
                                   scalers,
                                   loaders,
                                   averages};
      return function(leading..., state, rest...);
    };
  }
};

/// `first` are the names of the parameters before the state, and `more` those of the others.
template <class Function, class... First, class... More>
void define_with_state(nb::module_& module, const char* name, Function function,
                       const std::tuple<First...>& first, const More&... more) {
  module.def(name, function, std::get<First>(first)..., nb::kw_only(), "model"_a = nb::none(),
             "optimizers"_a = nb::tuple(), "schedules"_a = nb::tuple(),
             "generators"_a.sig("...") = TrainingState().generators, "scalers"_a = nb::tuple(),
             "loaders"_a = nb::tuple(), "averages"_a = nb::tuple(), more...);
}

/// Calls `write` without the GIL.
template <class Write>
nb::bytes bytes_from(const Write& write) {
  const std::vector<std::byte> file = [&] {
    const ReleasedGil no_gil;
    return write();
  }();
  return nb::bytes(file.data(), file.size());
}

nb::bytes save_as_bytes(const StateDict& tensors, const std::string& format,
                        const Metadata& metadata) {
  const std::map<std::string, FileFormat> formats = {
      {"safetensors", FileFormat::safetensors}, {"npz", FileFormat::npz}, {"npy", FileFormat::npy}};
  if (!formats.contains(format)) {
    throw Error(
        ErrorKind::argument,
        "save_to_memory: the format must be 'safetensors', 'npz' or 'npy', got '" + format + "'");
  }
  return bytes_from([&] { return save_to_memory(tensors, {formats.at(format), metadata}); });
}

nb::object method_of_file(nb::handle file, const char* name) {
  if (!nb::hasattr(file, name)) fail_type("a path or a binary file", file);
  return file.attr(name);
}

void bind_files_in_memory(nb::module_& module) {
  module.def(
      "load_from_memory", [](nb::handle data) { return LentBytes(data).with(load_from_memory); },
      "data"_a);
  module.def(
      "inspect_memory", [](nb::handle data) { return LentBytes(data).with(inspect_memory); },
      "data"_a);
  module.def("save_to_memory", save_as_bytes, "tensors"_a, "format"_a = "safetensors",
             "metadata"_a = nb::dict());
  module.def(
      "load",
      [](nb::handle file) {
        return LentBytes(method_of_file(file, "read")()).with(load_from_memory);
      },
      "file"_a);
  module.def(
      "save",
      [](nb::handle file, const StateDict& tensors, const std::string& format,
         const Metadata& metadata) {
        method_of_file(file, "write")(save_as_bytes(tensors, format, metadata));
      },
      "file"_a, "tensors"_a, nb::kw_only(), "format"_a = "safetensors", "metadata"_a = nb::dict());
}

void bind_checkpoints(nb::module_& module) {
  const auto save_file = [](const Path& path, const TrainingState& state,
                            const Metadata& metadata) { save_checkpoint(path, state, {metadata}); };
  const auto save_bytes = [](const TrainingState& state, const Metadata& metadata) {
    return bytes_from([&] { return save_checkpoint_to_memory(state, {metadata}); });
  };
  const auto load_bytes = [](nb::handle data, const TrainingState& state) {
    return LentBytes(data).with(
        [&](auto file) { return load_checkpoint_from_memory(file, state); });
  };
  define_with_state(module, "save_checkpoint", StateKeywords<Path>::wrap<Metadata>(save_file),
                    std::tuple("path"_a), "metadata"_a = nb::dict(), NoGil());
  define_with_state(module, "load_checkpoint", StateKeywords<Path>::wrap(load_checkpoint),
                    std::tuple("path"_a), NoGil());
  define_with_state(module, "save_checkpoint_to_memory",
                    StateKeywords<>::wrap<Metadata>(save_bytes), std::tuple(),
                    "metadata"_a = nb::dict());
  define_with_state(module, "load_checkpoint_from_memory",
                    StateKeywords<nb::handle>::wrap(load_bytes), std::tuple("data"_a));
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

  bind_files_in_memory(module);
  bind_checkpoints(module);
}

}  // namespace weft::python
