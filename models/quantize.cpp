#include <weft/models/quantize.h>

#include <algorithm>
#include <filesystem>

#include <weft/memory.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>
#include <weft/os.h>

#include "fail.h"
#include "networks/transformer/checkpoint.h"
#include "text/gguf/writing.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// general.file_type, which names a file's main format.
std::uint32_t gguf_file_type(const BlockFormat& format) {
  constexpr std::pair<std::string_view, std::uint32_t> types[] = {
      {"f32", 0},     {"f16", 1},     {"q4_0", 2},  {"q4_1", 3},  {"q8_0", 7},  {"q5_0", 8},
      {"q5_1", 9},    {"q2_k", 10},   {"q3_k", 11}, {"q4_k", 14}, {"q5_k", 16}, {"q6_k", 18},
      {"iq4_nl", 25}, {"iq4_xs", 30}, {"bf16", 32}, {"mxfp4", 38}};
  for (const auto& [name, type] : types) {
    if (format == BlockFormat::named(name)) return type;
  }
  fail(ErrorKind::argument, "the format '{:.200}' is not one of GGUF's", format.name());
}

std::string short_model_name(const Source& source) {
  std::error_code ignored;
  const std::filesystem::path path = std::filesystem::absolute(source.name(), ignored) / "";
  return made_valid(path.lexically_normal().parent_path().filename().string());
}

/// As in llama.cpp, what is small stays f32, and the head gets at least 6 bits, since nothing after
/// it evens out its errors.
BlockFormat gguf_format_for(const transformer::TensorEntry& entry, bool is_tied,
                            const BlockFormat& format) {
  using transformer::Part;
  if (entry.use == transformer::Use::plain || entry.part == Part::positions) return {};
  const BlockFormat wide = BlockFormat::named("q6_k");
  const bool is_narrower =
      format.block_bytes() * wide.block_size() < wide.block_bytes() * format.block_size();
  return is_narrower && entry.part == (is_tied ? Part::tokens : Part::head) ? wide : format;
}

Tensor values_for_gguf(const transformer::TensorEntry& entry, const transformer::Settings& settings,
                       const Tensor& stored) {
  const transformer::Family& family = *settings.family;
  if (family.norms_add_one && entry.is_norm_weight()) return stored.to(DType::f32) + 1;
  if (family.is_interleaved_in_gguf && entry.is_turned())
    return transformer::interleave_pairs(stored, 0, settings.head_features);
  return stored;
}

QuantizedTensor rounded_for_gguf(const Tensor& values, const BlockFormat& format,
                                 const std::string& name) {
  if (const QuantizedTensor same(values); same.format() == format) return same;
  try {
    return quantize(values, format);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::argument) throw;
    fail(ErrorKind::format, "the tensor '{}' cannot be rounded: {}", name, error.what());
  }
}

std::vector<gguf::NamedWeight> rope_tensors(const transformer::RopeSettings& rope) {
  std::vector<gguf::NamedWeight> tensors;
  const auto add = [&](const char* name, const std::vector<float>& divisors) {
    if (divisors.empty()) return;
    const QuantizedTensor values(tensor(divisors));
    tensors.push_back({name, values});
  };
  const bool is_long = !rope.long_divisors.empty();
  add(is_long ? transformer::gguf_short_divisors : transformer::gguf_divisors, rope.divisors);
  add(transformer::gguf_long_divisors, rope.long_divisors);
  return tensors;
}

}  // namespace

void write_gguf(const Source& source, const std::string& path, const BlockFormat& format,
                const WriteGgufOptions& options) {
  // All that can be refused is refused before the weights are fetched and rounded.
  const std::uint32_t file_type = gguf_file_type(format);
  const transformer::Settings config = transformer::read_folder_settings(source);
  transformer::gguf_metadata_for(config, source.name());
  gguf::Metadata general;
  general["general.name"] = short_model_name(source);
  general["general.file_type"] = file_type;
  general["general.quantization_version"] = std::uint32_t{2};
  add_gguf_vocabulary(general, source, config.vocabulary);
  {
    const os::AtomicFile trial(path);
  }

  const transformer::Checkpoint checkpoint =
      transformer::read_folder_checkpoint(source, config, transformer::Reading::mapped);
  const transformer::Settings& settings = checkpoint.settings;
  gguf::Metadata metadata = transformer::gguf_metadata_for(settings, source.name());
  metadata.merge(general);

  const std::vector<transformer::TensorEntry> entries = transformer::list_tensors(settings);
  QuantizeProgress progress;
  for (const transformer::TensorEntry& entry : entries)
    progress.total_elements += Spec(DType::u8, entry.shape).numel();
  std::vector<gguf::NamedWeight> tensors = rope_tensors(settings.rope);
  for (const transformer::TensorEntry& entry : entries) {
    const Tensor values = values_for_gguf(entry, settings, checkpoint.take(entry).data());
    const QuantizedTensor rounded =
        rounded_for_gguf(values, gguf_format_for(entry, settings.is_tied, format), entry.name());
    progress.tensor = entry.gguf_name();
    progress.format = rounded.format().name();
    progress.elements += values.numel();
    tensors.push_back({progress.tensor, rounded});
    memory::trim();
    if (options.progress) options.progress(progress);
  }
  gguf::save(path, metadata, tensors);
}

}  // namespace weft::models
