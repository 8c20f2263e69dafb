// Traces a format's decoding function.

#include "ops/quantized/format.h"

#include <atomic>

#include "core/fail.h"
#include "cpu/blocks/block_decoder.h"
#include "ops/quantized/encoders.h"
#include "tile/emitter.h"
#include "tile/simplify.h"

namespace weft {
namespace {

constexpr std::int64_t most_block_elements = 1 << 16;
constexpr std::int64_t most_block_bytes = 1 << 20;

std::int64_t next_format_serial() {
  static std::atomic<std::int64_t> last = 0;
  return ++last;
}

/// Anything but an i32 or a plain integer is an error, which names the user's line.
tile::Value byte_offset(const tile::Arg& offset) {
  return tile::Site(offset.location)->adapt(offset, DType::i32);
}

tile::Function trace_decoder(const BlockFormat::Decoder& decode) {
  if (!decode) fail(ErrorKind::argument, "a format needs a decoding function");
  tile::Emitter emitter({DType::i32});
  const BlockBytes block = detail::FormatAccess::bytes(emitter.add_tensor({DType::u8, 1, false}));
  const tile::Value value = decode(block, emitter.parameters()[0]);
  tile::Function function = tile::without_dead_code(emitter.finish({value}));
  for (const tile::Instruction& instruction : function.body) {
    const tile::Opcode opcode = instruction.opcode;
    const bool is_scalar_step = group_of(opcode) == tile::OpcodeGroup::input ||
                                opcode == tile::Opcode::gather ||
                                (is_elementwise(opcode) && opcode != tile::Opcode::check);
    if (!is_scalar_step) {
      fail(ErrorKind::argument, "a decoding function computes one element, and cannot use {}",
           to_string(opcode));
    }
  }
  if (const DType type = function.type_of(function.results[0]); type != DType::f32) {
    fail(ErrorKind::dtype, "a decoding function must give f32, got {}; convert with cast()", type);
  }
  return function;
}

std::shared_ptr<const FormatDefinition> define_blocks(std::string name, std::int64_t size,
                                                      std::int64_t bytes,
                                                      const BlockFormat::Decoder& decode,
                                                      BlockFormat::Encoder encode,
                                                      std::optional<cpu::BlockLayout> layout) {
  const std::string label = "the format " + name;
  const OpScope scope(label);
  if (size < 1 || size > most_block_elements || bytes < 1 || bytes > most_block_bytes) {
    fail(ErrorKind::argument, "a block has 1 to {} elements and 1 to {} bytes, got {} and {}",
         most_block_elements, most_block_bytes, size, bytes);
  }
  const auto decoder =
      std::make_shared<const cpu::BlockDecoder>(trace_decoder(decode), size, bytes);
  const portable::QuantizedKernels kernels(name, decoder, layout);
  return std::make_shared<const FormatDefinition>(
      FormatDefinition{std::move(name), next_format_serial(), size, bytes, std::nullopt, decoder,
                       layout, std::move(encode), kernels});
}

}  // namespace

tile::Value BlockBytes::u8(const tile::Arg& offset) const {
  return bytes_.gather({byte_offset(offset)});
}

tile::Value BlockBytes::i8(const tile::Arg& offset) const { return (u8(offset) << 24) >> 24; }

tile::Value BlockBytes::u16(const tile::Arg& offset) const {
  const tile::Value low = u8(offset);
  return low | (u8(byte_offset(offset) + 1) << 8);
}

// No step has a subnormal f32, which a GPU might flush to zero.
tile::Value BlockBytes::f16(const tile::Arg& offset) const {
  constexpr int least_normal = 0x400;
  constexpr int least_not_finite = 0x7C00;
  constexpr int bias_difference = (127 - 15) << 23;
  const tile::Value bits = u16(offset);
  const tile::Value magnitude = bits & 0x7FFF;
  const tile::Value normal = (magnitude << 13) + bias_difference;
  const tile::Value large = where(magnitude < least_not_finite, normal, normal + bias_difference);
  const tile::Value small = bit_cast(cast(magnitude, DType::f32) * 0x1p-24, DType::i32);
  const tile::Value wide = where(magnitude < least_normal, small, large);
  return bit_cast(wide | ((bits >> 15) << 31), DType::f32);
}

tile::Value BlockBytes::bf16(const tile::Arg& offset) const {
  return bit_cast(u16(offset) << 16, DType::f32);
}

tile::Value BlockBytes::f32(const tile::Arg& offset) const {
  const tile::Value low = u16(offset);
  return bit_cast(low | (u16(byte_offset(offset) + 2) << 16), DType::f32);
}

BlockFormat detail::FormatAccess::of_floats(DType dtype) {
  const std::string name(to_string(dtype));
  const portable::QuantizedKernels kernels(name, nullptr, std::nullopt);
  return BlockFormat(std::make_shared<const Definition>(
      Definition{name, next_format_serial(), 1, size_of(dtype), dtype, nullptr, std::nullopt,
                 built_in_encoder(name), kernels}));
}

BlockFormat detail::FormatAccess::of_blocks(const cpu::BlockLayout& layout,
                                            const BlockFormat::Decoder& decode) {
  return BlockFormat(define_blocks(std::string(layout.name), layout.size, layout.bytes, decode,
                                   built_in_encoder(layout.name), layout));
}

BlockFormat::BlockFormat() : BlockFormat(named("f32")) {}

BlockFormat::BlockFormat(std::string name, std::int64_t block_size, std::int64_t block_bytes,
                         const Decoder& decode, Encoder encode)
    : BlockFormat(define_blocks(std::move(name), block_size, block_bytes, decode, std::move(encode),
                                std::nullopt)) {}

BlockFormat::BlockFormat(std::shared_ptr<const Definition> definition)
    : definition_(std::move(definition)) {}

const std::string& BlockFormat::name() const { return definition_->name; }

std::int64_t BlockFormat::block_size() const { return definition_->block_size; }

std::int64_t BlockFormat::block_bytes() const { return definition_->block_bytes; }

const BlockFormat::Encoder& BlockFormat::encoder() const { return definition_->encoder; }

}  // namespace weft
