// Codes of any radix, packed into words without gaps.

#include <bit>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

/// Each `group_size` codes are the digits of one number, which takes `width` bits.
struct Packing {
  explicit Packing(NodeReader& node) : axis(node.integer("axis", -1)) {
    if (node.has("bits")) {
      radix = std::int64_t{1} << std::min<std::int64_t>(node.count("bits", 1), 9);
    } else {
      radix = node.count("radix", 2);
      group_size = node.count("group_size", 1);
    }
    std::int64_t limit = 1;
    for (std::int64_t i = 0; i < group_size; ++i) {
      powers.push_back(limit);
      if (radix > 256 || __builtin_mul_overflow(limit, radix, &limit))
        fail(ErrorKind::format, "its codes must fit 8 bits, and its groups 63");
    }
    width = std::bit_width(static_cast<std::uint64_t>(limit - 1));
  }

  std::int64_t words_for(std::int64_t codes, std::int64_t word_bits) const {
    return ((codes + group_size - 1) / group_size * width + word_bits - 1) / word_bits;
  }

  std::int64_t axis;
  std::int64_t radix = 2;
  std::int64_t group_size = 1;
  std::int64_t width = 1;
  std::vector<std::int64_t> powers;
};

/// The last axis in groups of `size`, after it is cut or padded with zeros to `count` of those.
Tensor in_groups(const Tensor& x, std::int64_t count, std::int64_t size) {
  return pad(x, {0, count * size - x.size(-1)}).unflatten(-1, {count, size});
}

/// Takes numbers of `from` bits along the last axis as one string of bits, and cuts it into `count`
/// numbers of `to` bits.
Tensor regrouped(const Tensor& numbers, std::int64_t from, std::int64_t to, std::int64_t count) {
  const TensorOptions options{.device = numbers.device()};
  const Tensor bits =
      (bitwise_right_shift(numbers.unsqueeze(-1), arange(from, options)) & 1).flatten(-2);
  return sum(bitwise_left_shift(in_groups(bits, count, to), arange(to, options)), -1);
}

NodeFunction pack(NodeReader& node) {
  const DType dtype = node.maybe_dtype("output_type").value_or(DType::u8);
  if (dtype != DType::u8 && dtype != DType::u32)
    fail(ErrorKind::format, "its words must be u8 or u32");
  return [=, how = Packing(node)](const Call& call) {
    const Tensor codes = call[0].movedim(how.axis, -1).to(DType::i64);
    const std::int64_t groups = (codes.size(-1) + how.group_size - 1) / how.group_size;
    const Tensor numbers =
        sum(in_groups(codes, groups, how.group_size) * call.constant(how.powers), -1);
    const std::int64_t bits = std::int64_t{8} * size_of(dtype);
    return regrouped(numbers, how.width, bits, how.words_for(codes.size(-1), bits))
        .to(dtype)
        .movedim(-1, how.axis);
  };
}

NodeFunction unpack(NodeReader& node) {
  return [how = Packing(node)](const Call& call) {
    const Tensor words = call[0].movedim(how.axis, -1);
    const std::int64_t count = call.integer(1);
    const std::int64_t bits = std::int64_t{8} * size_of(words.dtype());
    if (count < 0 || count > std::int64_t{1} << 48 || how.words_for(count, bits) != words.size(-1))
      fail(ErrorKind::shape, "{} does not hold {} codes", call.spec(0), count);
    const Tensor numbers = regrouped(words.to(DType::i64), bits, how.width,
                                     (count + how.group_size - 1) / how.group_size);
    const Tensor digits =
        floor_divide(numbers.unsqueeze(-1), call.constant(how.powers)) % how.radix;
    return digits.flatten(-2).narrow(-1, 0, count).to(DType::u8).movedim(-1, how.axis);
  };
}

}  // namespace

Definitions packing_ops() {
  return {
      {"Pack", pack, 1, 1},
      {"Unpack", unpack, 2, 2, {{1}}},
  };
}

}  // namespace weft::onnx
