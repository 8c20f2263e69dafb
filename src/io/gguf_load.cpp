// Blocks pass through a buffer that fits the cache, and are interleaved from there into their
// place. The matrices of a large file are loaded in the background, if nobody can change it
// meanwhile.

#include <weft/io/gguf.h>

#include <algorithm>

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "core/tensor_arena.h"
#include "core/tensor_impl.h"
#include "cpu/scratch.h"
#include "io/background_load.h"
#include "io/damage.h"
#include "io/gguf_file.h"
#include "io/output_file.h"

namespace weft::gguf {
namespace {

constexpr std::int64_t staging_bytes = 1 << 17;
constexpr std::int64_t least_bytes_for_the_background = 1 << 25;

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

/// Reads whole panels, from the byte `begin` of the interleaved tensor on.
void read_panels(const InputFile& file, const Record& record, std::int64_t begin,
                 std::span<std::byte> to) {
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
  const cpu::Scratch<std::byte> staging(step * panel_bytes);
  const std::int64_t last = (begin + std::ssize(to)) / panel_bytes;
  for (std::int64_t panel = begin / panel_bytes; panel < last;) {
    const std::int64_t stop = std::min(panel + step, last);
    const std::int64_t bytes = (first_row(stop) - first_row(panel)) * row_bytes;
    file.read_into(staging.data(), record.offset + first_row(panel) * row_bytes, bytes);
    for (const std::byte* from = staging.data(); panel < stop; ++panel) {
      const std::int64_t present = first_row(panel + 1) - first_row(panel);
      cpu::interleave_panel(layout, present, blocks, from, &to[panel * panel_bytes - begin]);
      from += present * row_bytes;
    }
  }
}

/// Of all parts, or null.
std::shared_ptr<void> lease_on(const File& file) {
  struct Leases {
    std::vector<InputFile> parts;
    std::vector<std::shared_ptr<void>> held;
  };
  const auto leases = std::make_shared<Leases>();
  leases->parts = file.parts;
  for (const InputFile& part : file.parts) {
    if (!leases->held.emplace_back(part.lease())) return {};
  }
  return leases;
}

/// Some of a file's tensors, in one arena.
struct TensorGroup {
  std::vector<Tensor> allocate() const {
    if (records.empty()) return {};
    std::vector<Spec> specs;
    specs.reserve(records.size());
    for (const Record& record : records) specs.push_back(loaded_spec(record));
    return allocate_in_arena(specs);
  }

  void operator()(std::size_t tensor, std::int64_t begin, std::span<std::byte> to) const {
    const Record& record = records[tensor];
    const InputFile& part = parts[record.part];
    if (interleaving_of(record)) return read_panels(part, record, begin, to);
    part.read_into(to.data(), record.offset + begin, to.size());
  }

  std::vector<InputFile> parts;
  std::vector<Record> records = {};
};

std::vector<Tensor> read_tensors(const File& file) {
  const std::vector<Record>& records = file.header.records;
  std::int64_t bytes = 0;
  for (const Record& record : records) bytes = checked_add(bytes, record.bytes);
  const bool is_large = bytes >= least_bytes_for_the_background;
  std::shared_ptr<void> lease = is_large && num_threads() > 1 ? lease_on(file) : nullptr;
  // Vectors are small, and are needed at once to make a network.
  const auto can_wait = [has_lease = lease != nullptr](const Record& record) {
    return has_lease && record.shape.size() > 1;
  };

  TensorGroup now{file.parts};
  TensorGroup later{file.parts};
  for (const Record& record : records) (can_wait(record) ? later : now).records.push_back(record);
  const std::vector<Tensor> loaded = now.allocate();
  const std::vector<Tensor> pending = later.allocate();
  load_now(loaded, std::move(now));
  if (!pending.empty()) load_in_background(pending, std::move(later), std::move(lease));

  std::vector<Tensor> tensors;
  tensors.reserve(records.size());
  auto next_loaded = loaded.begin();
  auto next_pending = pending.begin();
  for (const Record& record : records)
    tensors.push_back(can_wait(record) ? *next_pending++ : *next_loaded++);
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
