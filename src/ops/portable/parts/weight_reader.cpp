#include "ops/portable/parts/weight_reader.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/tensor_impl.h"
#include "ops/quantized/format.h"
#include "tile/emitter.h"

namespace weft::portable {
namespace {

using tile::Value;

/// For a value that is not negative. GPUs have no instruction that divides 64-bit integers.
Value divided_by(const Value& value, std::int64_t divisor) {
  const auto bits = static_cast<std::uint64_t>(divisor);
  return std::has_single_bit(bits) ? value >> std::countr_zero(bits) : value / divisor;
}

/// 0, 1, ..., as an i32 tile of [count, 1, 1].
Value positions_in_run(std::int64_t count) {
  return reshape(cast(tile::arange(count), DType::i32), {count, 1, 1});
}

}  // namespace

Tensor data_for_reader(const QuantizedTensor& weight) {
  const Tensor& data = weight.data();
  const FormatDefinition& format = definition_of(weight.format());
  if (format.dtype) return data.dim() == 2 ? data.unsqueeze(0) : data;
  const std::shared_ptr<Storage>& storage = impl_of(data).storage;
  const auto address =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(storage->data) % 4);
  const std::int64_t bytes =
      std::gcd(std::gcd(format.block_bytes, 4), std::gcd(address, data.storage_offset()));
  Spec units(bytes == 4   ? DType::i32
             : bytes == 2 ? DType::i16
                          : DType::u8,
             {data.numel() / bytes}, data.device());
  units.offset = data.storage_offset() / bytes;
  return tensor_on(storage, units);
}

WeightReader::WeightReader(const cpu::BlockDecoder* decoder, const cpu::BlockLayout* interleaving,
                           const tile::In& data, const Value& rows, const Value& columns)
    : decoder_(decoder),
      interleaving_(interleaving),
      data_(data),
      unit_bytes_(size_of(data.dtype())),
      rows_(rows),
      columns_(columns),
      blocks_in_row_(decoder ? divided_by(columns, decoder->block_size()) : columns) {}

WeightReader::Blocks WeightReader::locate(const Value& matrix, const Value& row,
                                          const Value& block) const {
  const std::int64_t units = decoder_->block_bytes() / unit_bytes_;
  if (!interleaving_) return {((matrix * rows_ + row) * blocks_in_row_ + block) * units, 0};
  const Value panels = divided_by(rows_ + (cpu::panel_rows - 1), cpu::panel_rows);
  const Value panel = matrix * panels + divided_by(row, cpu::panel_rows);
  return {(panel * blocks_in_row_ + block) * (cpu::panel_rows * units),
          cast(row & (cpu::panel_rows - 1), DType::i32)};
}

// `BlockLayout::interleaved_offset`, in the tile language.
Value WeightReader::position(const Blocks& blocks, const Value& offset) const {
  if (!interleaving_) return offset;
  const cpu::BlockLayout& layout = *interleaving_;
  Value turned = offset;
  Value row_start = blocks.lane * 4;
  if (layout.first_word > 0) {
    turned = where(offset < layout.first_word, offset + layout.bytes, offset) - layout.first_word;
  }
  if (layout.spare_bytes() > 0) {
    row_start = where(turned < 4 * layout.words(), row_start, blocks.lane * layout.spare_bytes());
  }
  return (turned >> 2) * (4 * cpu::panel_rows) + row_start + (turned & 3);
}

Value WeightReader::unit_at(const Blocks& blocks, const Value& position) const {
  return data_.gather({blocks.first_unit + cast(divided_by(position, unit_bytes_), DType::i64)});
}

Value WeightReader::read_byte(const Blocks& blocks, tile::ValueId id, const Value& offset) const {
  const Value at = position(blocks, cast(offset, DType::i32));
  Value byte = unit_at(blocks, at);
  if (unit_bytes_ > 1) byte = (byte >> ((at & (unit_bytes_ - 1)) << 3)) & 255;
  // Other offsets were checked when the format was defined.
  if (!decoder_->facts(decoder_->function().body[id].operands[0]).depends_on_bytes) return byte;
  return where((offset >= 0) & (offset < decoder_->block_bytes()), byte, 0);
}

Value WeightReader::read_run(const Blocks& blocks, const Value& offset, std::int64_t length) const {
  const Value offsets =
      cast(offset, DType::i32) + positions_in_run(length / unit_bytes_) * unit_bytes_;
  const Value units = unit_at(blocks, position(blocks, offsets));
  const Value bytes = (unsqueeze(units, 1) >> (positions_in_run(unit_bytes_) << 3)) & 255;
  Shape shape = units.shape();
  shape[0] = length;
  return reshape(bytes, shape);
}

// Each instruction of the decoding function is emitted for the runs' first elements, and unless it
// is the same throughout a run, for all elements too. What goes unused is dropped as dead code.
Value WeightReader::runs(const Value& matrix, const Value& row, const Value& column,
                         std::int64_t length) const {
  if (!decoder_) return data_.gather({matrix, row, column});
  const tile::Function& function = decoder_->function();
  const Value block = divided_by(column, decoder_->block_size());
  const Blocks blocks = locate(matrix, row, block);
  const Value index = cast(column - block * decoder_->block_size(), DType::i32);
  tile::Values of_runs = {index};
  tile::Values of_elements = {index + positions_in_run(length)};

  for (tile::ValueId id = 1; id < std::ssize(function.body); ++id) {
    const tile::Instruction& instruction = function.body[id];
    const auto emit = [&](const tile::Values& earlier) {
      return instruction.opcode == tile::Opcode::gather
                 ? read_byte(blocks, id, earlier[instruction.operands[0]])
                 : tile::replay(function, instruction, earlier);
    };
    const cpu::BlockDecoder::Facts& facts = decoder_->facts(id);
    of_runs.push_back(emit(of_runs));
    if (facts.is_per_run) {
      of_elements.push_back(of_runs.back());
    } else if (unit_bytes_ > 1 && facts.alignment >= unit_bytes_ && length >= unit_bytes_) {
      of_elements.push_back(read_run(blocks, of_runs[instruction.operands[0]], length));
    } else {
      of_elements.push_back(emit(of_elements));
    }
  }
  Shape shape = blocks.first_unit.shape();
  shape[0] = length;
  return broadcast_to(of_elements[function.results[0]], shape);
}

Value WeightReader::load(const Value& matrix, const Value& row, const Value& column,
                         std::int64_t width) const {
  const std::int64_t count = row.shape()[1];
  const std::int64_t length =
      std::clamp<std::int64_t>(count * width / decoding_threads, 1, longest_run());
  const Value first =
      column + reshape(tile::arange(width / length), {1, 1, width / length}) * length;
  const Value values =
      where((row < rows_) & (first < columns_), runs(matrix, row, first, length), 0);
  return reshape(permute(values, {1, 2, 0}), {count, width});
}

}  // namespace weft::portable
