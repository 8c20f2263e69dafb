#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>

#include <weft/device_info.h>
#include <weft/io/files.h>
#include <weft/io/gguf.h>
#include <weft/ops.h>

#include "commands.h"
#include "console.h"

using namespace weft;

namespace {

void name_skipped(const FileContents& contents) {
  for (const auto& [name, what] : contents.skipped) {
    std::cerr << (name.empty() ? fmt::format("left out: {}\n", what)
                               : fmt::format("left out: '{}', {}\n", on_one_line(name), what));
  }
}

/// Whether a copy of its tensors leaves room in memory for their converted ones.
bool fits_in_memory(const FileContents& contents) {
  double bytes = 0;
  for (const auto& [name, dtype, shape] : contents.tensors)
    bytes += static_cast<double>(Spec(dtype, shape).numel() * size_of(dtype));
  return bytes <= static_cast<double>(device_info(Device()).memory_bytes) / 4;
}

/// Returns the number of their elements.
double list_tensors(const std::vector<gguf::TensorInfo>& tensors) {
  constexpr std::size_t widest_column = 80;
  std::size_t name_width = 1;
  std::size_t format_width = 4;
  for (const gguf::TensorInfo& tensor : tensors) {
    name_width = std::clamp(tensor.name.size(), name_width, widest_column);
    format_width = std::max(tensor.format.size(), format_width);
  }
  double elements = 0;
  for (const auto& [name, format, shape] : tensors) {
    std::cout << fmt::format("{:{}}  {:{}}  [{}]\n", on_one_line(name), name_width, format,
                             format_width, fmt::join(shape, ", "));
    elements += static_cast<double>(Spec(DType::u8, shape).numel());
  }
  return elements;
}

Tensor converted_floats(const std::string& name, const Tensor& tensor, DType dtype) {
  if (!is_floating_point(tensor.dtype()) || tensor.dtype() == dtype) return tensor;
  Tensor converted = tensor.to(dtype);
  if (any_nonfinite(converted).item<bool>() &&
      !equal(isfinite(converted), isfinite(tensor.to(DType::f64)))) {
    throw std::runtime_error(
        fmt::format("'{}' has values that are too large for {}", name, to_string(dtype)));
  }
  return converted;
}

}  // namespace

DType dtype_named(const std::string& name) {
  if (name == "f16" || name == "float16") return DType::f16;
  if (name == "bf16" || name == "bfloat16") return DType::bf16;
  if (name == "f32" || name == "float32") return DType::f32;
  if (name == "f64" || name == "float64") return DType::f64;
  throw std::runtime_error(fmt::format("--dtype: '{}' is none of f16, bf16, f32 and f64", name));
}

void inspect_file(const std::string& path) {
  FileContents contents = inspect(path);
  std::vector<gguf::TensorInfo> tensors;
  if (contents.format == "gguf") {
    // `inspect` tells what `load` gives, which has neither the formats of blocks nor lists.
    gguf::Header header = gguf::read_header(path);
    tensors = std::move(header.tensors);
    contents.skipped.clear();
    for (const auto& [key, value] : header.metadata) contents.metadata[key] = gguf::describe(value);
    for (const std::string& key : header.skipped_keys) contents.metadata[key] = "a list of lists";
  } else {
    for (const auto& [name, dtype, shape] : contents.tensors)
      tensors.push_back({name, std::string(to_string(dtype)), shape});
  }
  const double elements = list_tensors(tensors);
  for (const auto& [key, value] : contents.metadata)
    std::cerr << on_one_line(key + ": " + value) << '\n';
  name_skipped(contents);
  std::cerr << fmt::format("{}, {} tensors, {:.0f} elements\n", contents.format, tensors.size(),
                           elements);
}

void convert_file(const std::string& from, const std::string& to, const std::string& dtype) {
  const std::optional<DType> wanted =
      dtype.empty() ? std::nullopt : std::optional(dtype_named(dtype));
  const FileContents contents = inspect(from);
  StateDict tensors;
  const auto take = [&](const std::string& name, const Tensor& tensor) {
    tensors[name] = wanted ? converted_floats(name, tensor, *wanted) : tensor;
  };
  load_each(from, take, {.mmap = !fits_in_memory(contents)});
  FileOptions options = {.metadata = contents.metadata};
  const bool is_numpy = to.ends_with(".npy") || to.ends_with(".npz");
  if (is_numpy) {
    options.metadata.clear();
  } else if (contents.format == "pytorch") {
    options.metadata["format"] = "pt";  // transformers asks for it.
  }
  save(to, tensors, options);
  name_skipped(contents);
  if (!is_numpy) return;
  for (const auto& entry : contents.metadata) {
    std::cerr << fmt::format("left out: '{}', metadata, which NumPy's files do not have\n",
                             on_one_line(entry.first));
  }
}
