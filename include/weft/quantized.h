#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <weft/tensor.h>
#include <weft/tile/math.h>
#include <weft/tile/memory.h>

#pragma GCC visibility push(default)

// Weights that are stored in blocks of a few bits for each element. See docs/quantization.md.

namespace weft {

namespace detail {
struct FormatAccess;
}

/// One block's bytes, as a format's decoding function sees them in every layout. An offset is an
/// i32 scalar of the tile language or a plain integer, and needs no alignment. Numbers are
/// little-endian. Integers arrive as i32, and floats as f32.
class BlockBytes {
 public:
  tile::Value u8(const tile::Arg& offset) const;
  tile::Value i8(const tile::Arg& offset) const;
  tile::Value u16(const tile::Arg& offset) const;
  tile::Value f16(const tile::Arg& offset) const;
  tile::Value bf16(const tile::Arg& offset) const;
  tile::Value f32(const tile::Arg& offset) const;

 private:
  friend struct detail::FormatAccess;

  explicit BlockBytes(const tile::In& bytes) : bytes_(bytes) {}

  tile::In bytes_;
};

/// How a run of consecutive elements of a row, a block, is stored. It is a handle, which threads
/// may share.
class BlockFormat {
 public:
  /// Gives the f32 value of a block's element number `index`, which is i32. Like the lambda of an
  /// `elementwise` op, it works on scalars of the tile language.
  using Decoder = std::function<tile::Value(const BlockBytes& block, const tile::Value& index)>;
  /// Rounds one block's values to its bytes, on the host. Several threads may call it at once.
  using Encoder = std::function<void(std::span<const float> values, std::span<std::uint8_t> block)>;

  /// f32.
  BlockFormat();
  /// A format of your own, whose name is only a label. `decode` runs once, here, and is not kept.
  /// Only `quantize` needs `encode`. A block has up to 65,536 elements and up to 1 MiB.
  BlockFormat(std::string name, std::int64_t block_size, std::int64_t block_bytes,
              const Decoder& decode, Encoder encode = {});

  // With no move constructor, a handle that was moved from stays valid.
  BlockFormat(const BlockFormat&) = default;
  BlockFormat& operator=(const BlockFormat&) = default;
  ~BlockFormat() = default;

  /// One of GGUF's formats, in either case: q8_0, q4_0, q4_1, q5_0, q5_1, q2_k to q6_k, iq4_nl,
  /// iq4_xs and mxfp4, or f32, f16 and bf16, whose blocks have one element.
  static BlockFormat named(std::string_view name);

  /// In lower case, for the built-in formats.
  const std::string& name() const;
  /// The elements in a block.
  std::int64_t block_size() const;
  std::int64_t block_bytes() const;
  /// Empty if the format has none.
  const Encoder& encoder() const;

  /// Whether both are handles to one format. Names do not count.
  bool operator==(const BlockFormat&) const = default;

 private:
  friend struct detail::FormatAccess;
  struct Definition;

  explicit BlockFormat(std::shared_ptr<const Definition> definition);

  std::shared_ptr<const Definition> definition_;
};

/// A weight of the shape [..., rows, columns], or a vector of [columns], whose rows are stored as
/// blocks. It is frozen: products give it no gradient. It is a handle.
class QuantizedTensor {
 public:
  /// `data` is in either layout: see `data`. It is shared, and not copied.
  QuantizedTensor(const BlockFormat& format, Shape shape, Tensor data);
  /// Reads a tensor of f32, f16 or bf16 as the format of that name. It is shared, and not copied.
  explicit QuantizedTensor(const Tensor& floats);

  const BlockFormat& format() const { return format_; }
  const Shape& shape() const { return shape_; }
  /// A negative axis counts from the end.
  std::int64_t size(std::int64_t axis) const;
  Device device() const { return data_.device(); }

  /// For f32, f16 and bf16, the tensor of that dtype. For other formats it is u8, and either
  /// [..., rows, bytes of a row], as in files, or interleaved for the fastest kernels:
  /// [..., ceil(rows / 16), blocks in a row, 16 * block_bytes].
  const Tensor& data() const { return data_; }
  bool is_interleaved() const;
  /// The same weight in the layout that is fastest. It is a copy, unless it has that layout
  /// already.
  [[nodiscard]] QuantizedTensor packed() const;
  /// The same weight in the layout of files.
  [[nodiscard]] QuantizedTensor in_rows() const;

  /// This weight if it is on `device`, and otherwise a copy in the layout that is fastest there.
  [[nodiscard]] QuantizedTensor to(Device device) const;

 private:
  BlockFormat format_;
  Shape shape_;
  Tensor data_;
};

/// Rounds a weight to a format. If its block does not divide the rows, it takes a format with
/// smaller blocks and at least as many bits, and at last f16. The result is packed, on the weight's
/// device. NaN, infinity and values beyond a built-in format's range are errors.
[[nodiscard]] QuantizedTensor quantize(const Tensor& weight, const BlockFormat& format);

/// The values that a weight stands for. A plan computes them in each call, and keeps no copy.
[[nodiscard]] Tensor dequantize(const QuantizedTensor& weight, DType dtype = DType::f32);

/// x times the transpose of `weight` ([out, in]), plus `bias` ([out]), in the dtype of `x`. On
/// the CPU, the products with a built-in format of blocks round `x` to 8 bits first.
[[nodiscard]] Tensor linear(const Tensor& x, const QuantizedTensor& weight,
                            const Tensor& bias = {});

/// `linear` for several weights that take the same input, as those of queries, keys and values do,
/// in one op. `biases` is empty or has one entry for each weight, which may be undefined.
[[nodiscard]] Tensors linear_each(const Tensor& x, const std::vector<QuantizedTensor>& weights,
                                  const Tensors& biases = {});

/// The rows of `weight` that `index` names, as a new last axis.
[[nodiscard]] Tensor embedding(const Tensor& index, const QuantizedTensor& weight,
                               DType dtype = DType::f32);

/// The product of a mixture of experts. `weight` is [experts, out, in], and `chosen` holds the
/// numbers of k experts for each token, [..., k]. `x` is [..., k, in], or [..., 1, in] if a token's
/// experts share their input. The result is [..., k, out].
[[nodiscard]] Tensor expert_linear(const Tensor& x, const QuantizedTensor& weight,
                                   const Tensor& chosen);

/// Each has the dtype of its matrix, and is 0 if it is absent.
struct IntegerMatmulOptions {
  Tensor a_zero_point = {};  ///< One value, or one for each row: [..., rows, 1].
  Tensor b_zero_point = {};  ///< One value, or one for each column: [..., 1, columns].
};

/// `matmul(a - a_zero_point, b - b_zero_point)` for matrices of u8 or i8, exactly, as i32.
[[nodiscard]] Tensor integer_matmul(const Tensor& a, const Tensor& b,
                                    const IntegerMatmulOptions& options = {});

}  // namespace weft

#pragma GCC visibility pop
