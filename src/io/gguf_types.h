// The numbers by which GGUF names the types of its values and of its tensors.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <weft/dtype.h>

#include "cpu/quantized/layout.h"

namespace weft::gguf {

inline constexpr std::string_view signature = "GGUF";

struct ValueType {
  std::uint32_t id;
  int bytes;  ///< For a text, those of its length.
};

/// In the order of the alternatives of `Value`, where the lists follow in the same order.
inline constexpr std::array<ValueType, 12> value_types = {{
    {7, 1},   // bool
    {0, 1},   // u8
    {1, 1},   // i8
    {2, 2},   // u16
    {3, 2},   // i16
    {4, 4},   // u32
    {5, 4},   // i32
    {10, 8},  // u64
    {11, 8},  // i64
    {6, 4},   // f32
    {12, 8},  // f64
    {8, 8},   // text
}};
inline constexpr std::uint32_t text_type_id = 8;
inline constexpr std::uint32_t list_type_id = 9;

struct TensorType {
  /// For a number that ggml has not assigned, as its forks use, the name is empty and a block has
  /// no bytes.
  static TensorType numbered(std::uint32_t id);
  static std::optional<TensorType> named(std::string_view name);

  /// Its name, or else "type 137".
  std::string label() const;
  /// Null unless it is a quantized format that weft can decode.
  const cpu::BlockLayout* layout() const;
  /// Whether a `QuantizedTensor` can hold it.
  bool is_block_format() const;

  std::uint32_t id = 0;
  std::string_view name = {};
  int block_size = 1;
  int block_bytes = 0;
  std::optional<DType> dtype = {};  ///< If it is not quantized.
};

}  // namespace weft::gguf
