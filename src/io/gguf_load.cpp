// Loading is one parallel loop over the bytes of all tensors, so that threads stay busy whatever
// the tensors' sizes are. Blocks pass through a buffer that fits the cache, and are interleaved
// from there into their place.

#include <weft/io/gguf.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/tensor_arena.h"
#include "core/tensor_impl.h"
#include "cpu/threads/blocking_loop.h"
#include "io/damage.h"
#include "io/gguf_file.h"
#include "io/output_file.h"

namespace weft::gguf {
namespace {

constexpr std::int64_t staging_bytes = 1 << 17;
/// Threads that fault on the same huge page would each clear one.
constexpr std::int64_t least_bytes_for_a_thread = 1 << 22;

/// Null for a tensor that keeps the file's layout.
const cpu::BlockLayout* interleaving_of(const Record& record) {
  // Panels take a matrix, and one more axis.
  const int rank = static_cast<int>(record.shape.size());
  return rank >= 2 && rank < max_rank && record.bytes > 0 ? record.type.layout() : nullptr;
}

Spec loaded_spec(const Record& record) {
  const cpu::BlockLayout* layout = interleaving_of(record);
  if (!layout) return record.stored_spec();
  Shape shape = record.shape;
  shape[shape.size() - 2] = ceil_div(shape[shape.size() - 2], cpu::panel_rows);
  shape.back() /= layout->size;
  shape.push_back(cpu::panel_rows * layout->bytes);
  return {DType::u8, shape};
}

/// Fills the panels that start within the bytes [begin, end) of `data`.
void read_panels(const InputFile& file, const Record& record, std::byte* data, std::int64_t begin,
                 std::int64_t end, std::vector<std::byte>& staging) {
  const cpu::BlockLayout& layout = *interleaving_of(record);
  const std::int64_t blocks = record.shape.back() / layout.size;
  const std::int64_t row_bytes = blocks * layout.bytes;
  const std::int64_t panel_bytes = cpu::panel_rows * row_bytes;
  const std::int64_t rows = record.shape[record.shape.size() - 2];
  const std::int64_t panels = ceil_div(rows, cpu::panel_rows);
  // Each matrix has its own panels, the last of which may have fewer rows.
  const auto first_row = [&](std::int64_t panel) {
    return panel / panels * rows + panel % panels * cpu::panel_rows;
  };

  const std::int64_t step = std::max<std::int64_t>(staging_bytes / panel_bytes, 1);
  const std::int64_t last = ceil_div(end, panel_bytes);
  for (std::int64_t panel = ceil_div(begin, panel_bytes); panel < last;) {
    const std::int64_t stop = std::min(panel + step, last);
    const std::int64_t bytes = (first_row(stop) - first_row(panel)) * row_bytes;
    if (std::ssize(staging) < bytes) staging.resize(bytes);
    file.read_into(staging.data(), record.offset + first_row(panel) * row_bytes, bytes);
    for (const std::byte* from = staging.data(); panel < stop; ++panel) {
      const std::int64_t present = first_row(panel + 1) - first_row(panel);
      cpu::interleave_panel(layout, present, blocks, from, data + panel * panel_bytes);
      from += present * row_bytes;
    }
  }
}

std::vector<Tensor> read_tensors(const File& file) {
  const std::vector<Record>& records = file.header.records;
  std::vector<Spec> specs;
  std::vector<std::int64_t> starts = {0};
  for (const Record& record : records) {
    const Spec& spec = specs.emplace_back(loaded_spec(record));
    starts.push_back(checked_add(starts.back(), spec.numel() * size_of(spec.dtype)));
  }
  std::vector<Tensor> tensors = allocate_in_arena(specs);

  const auto read_range = [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::byte> staging;
    for (auto i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1; starts[i] < end;
         ++i) {
      const Record& record = records[i];
      const InputFile& part = file.parts[record.part];
      std::byte* const data = first_byte(tensors[i]);
      const std::int64_t from = std::max(begin, starts[i]) - starts[i];
      const std::int64_t to = std::min(end, starts[i + 1]) - starts[i];
      if (interleaving_of(record)) {
        read_panels(part, record, data, from, to, staging);
      } else {
        part.read_into(data + from, record.offset + from, to - from);
      }
    }
  };
  cpu::parallel_for_blocking(starts.back(), least_bytes_for_a_thread, read_range);
  return tensors;
}

std::vector<Tensor> map_tensors(const File& file) {
  std::vector<Tensor> tensors;
  tensors.reserve(file.header.records.size());
  for (const Record& record : file.header.records)
    tensors.push_back(file.parts[record.part].tensor_at(record.offset, record.stored_spec()));
  return tensors;
}

std::vector<NamedWeight> load_weights(const std::string& path, const InputFile& opened,
                                      const ReadOptions& options) {
  return for_file(path, [&] {
    const File file(path, opened, options, Lists::skip);
    const std::vector<Record>& records = file.header.records;
    for (const Record& record : records) {
      require_decodable(path, record);
      if (record.type.is_block_format()) continue;
      fail(
          ErrorKind::unsupported,
          "'{}' has the tensor '{:.200}' of {}, which is no format of weights; weft::load reads it",
          path, record.name, record.type.name);
    }
    const std::vector<Tensor> data = options.mmap ? map_tensors(file) : read_tensors(file);
    std::vector<NamedWeight> weights;
    weights.reserve(records.size());
    for (std::size_t i = 0; i < records.size(); ++i) {
      const Record& record = records[i];
      QuantizedTensor weight =
          record.type.dtype
              ? QuantizedTensor(data[i])
              : QuantizedTensor(BlockFormat::named(record.type.name), record.shape, data[i]);
      weights.push_back({record.name, std::move(weight)});
    }
    return weights;
  });
}

}  // namespace

std::vector<NamedWeight> load(const std::string& path, const ReadOptions& options) {
  const OpScope scope("gguf::load");
  return load_weights(path, InputFile(path, options), options);
}

std::vector<NamedWeight> load_from_memory(std::span<const std::byte> file) {
  const OpScope scope("gguf::load_from_memory");
  return load_weights(memory_file_name, InputFile(file), {});
}

}  // namespace weft::gguf
