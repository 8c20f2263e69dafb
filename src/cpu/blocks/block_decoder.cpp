#include "cpu/blocks/block_decoder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "cpu/copy/convert.h"

namespace weft::cpu {
namespace {

/// Calls `work` with the length of a run. The usual one is a constant, so that loops over a run
/// become vector instructions.
template <class Work>
void with_run_length(std::int64_t length, const Work& work) {
  using Usual = std::integral_constant<std::int64_t, BlockDecoder::longest_run>;
  length == Usual::value ? work(Usual()) : work(length);
}

/// `Word` stands for any type of its size.
template <class Word>
void repeat_over_runs(void* to, const void* from, std::int64_t runs, std::int64_t run_length) {
  with_run_length(run_length, [=](auto length) {
    auto* out = static_cast<std::byte*>(to);
    for (std::int64_t run = 0; run < runs; ++run) {
      Word word;
      std::memcpy(&word, static_cast<const std::byte*>(from) + run * sizeof(Word), sizeof(Word));
      for (std::int64_t i = 0; i < length; ++i, out += sizeof(Word)) {
        std::memcpy(out, &word, sizeof(Word));
      }
    }
  });
}

void widen_runs(std::int32_t* to, const std::uint8_t* bytes, const std::int32_t* offsets,
                std::int64_t runs, std::int64_t run_length) {
  with_run_length(run_length, [=](auto length) {
    for (std::int64_t run = 0; run < runs; ++run) {
      // The copy tells the compiler that the stores below cannot change the bytes.
      std::array<std::uint8_t, BlockDecoder::longest_run> own;
      const std::int64_t count = length;
      std::memcpy(own.data(), bytes + offsets[run], count);
#pragma GCC unroll 1
      for (std::int64_t i = 0; i < count; ++i) to[run * count + i] = own[i];
    }
  });
}

}  // namespace

Block BlockDecoder::block_at(Place place, const std::byte* workspace) const {
  if (place.kind == Place::Kind::buffer) return {workspace + place.number * buffer_bytes_, false};
  return {&tables_[place.number], place.kind == Place::Kind::constant};
}

void BlockDecoder::run_step(const Step& step, const std::byte* blocks, std::int64_t count,
                            std::byte* workspace) const {
  const std::int64_t runs_per_block = block_size_ >> std::countr_zero<std::uint64_t>(run_length_);
  const std::int64_t runs = count * runs_per_block;
  const std::int64_t per_block = step.is_per_run ? runs_per_block : block_size_;
  const std::int64_t length = count * per_block;
  const Block first = block_at(step.operands[0], workspace);
  void* out = workspace + step.result.number * buffer_bytes_;
  auto* integers = static_cast<std::int32_t*>(out);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(blocks);
  const auto* offsets = static_cast<const std::int32_t*>(first.data());

  switch (step.kind) {
    case Step::Kind::compute:
      return step.loop(
          out,
          {first, block_at(step.operands[1], workspace), block_at(step.operands[2], workspace)},
          round_up(length, granule));
    case Step::Kind::convert:
      return convert(out, step.type, first.data(), step.operand_type, length);
    case Step::Kind::repeat:
      if (size_of(step.type) == 4) {
        return repeat_over_runs<std::uint32_t>(out, first.data(), runs, run_length_);
      }
      if (size_of(step.type) == 8) {
        return repeat_over_runs<std::uint64_t>(out, first.data(), runs, run_length_);
      }
      return repeat_over_runs<std::uint8_t>(out, first.data(), runs, run_length_);
    case Step::Kind::read:
      for (std::int64_t i = 0; i < length; ++i) integers[i] = bytes[offsets[i]];
      return;
    case Step::Kind::read_runs:
      return widen_runs(integers, bytes, offsets, runs, run_length_);
    case Step::Kind::look_up:
      for (std::int64_t begin = 0; begin < length; begin += per_block, bytes += block_bytes_) {
        for (std::int64_t i = begin; i < begin + per_block; ++i) {
          const std::int64_t offset = static_cast<const std::int64_t*>(first.data())[i];
          integers[i] = offset >= 0 && offset < block_bytes_ ? bytes[offset] : 0;
        }
      }
      return;
  }
}

void BlockDecoder::decode(const std::byte* blocks, std::int64_t count, void* to, DType dtype,
                          std::byte* workspace) const {
  for (std::int64_t first = 0; first < count; first += batch_blocks_) {
    const std::int64_t batch = std::min(batch_blocks_, count - first);
    for (const Step& step : steps_) run_step(step, blocks + first * block_bytes_, batch, workspace);
    convert(static_cast<std::byte*>(to) + first * block_size_ * size_of(dtype), dtype,
            block_at(result_, workspace).data(), DType::f32, batch * block_size_);
  }
}

}  // namespace weft::cpu
