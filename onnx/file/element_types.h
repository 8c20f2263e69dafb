#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <weft/tensor.h>

namespace weft::onnx {

/// One of ONNX's types of elements.
struct ElementType {
  std::string_view name;
  std::optional<DType> dtype = {};
  /// Set for integers of fewer than 8 bits, which files pack, and which are loaded as `dtype`.
  int bits = 0;
};

/// By its number in files.
constexpr ElementType element_type(std::int64_t number) {
  using enum DType;
  constexpr std::array<ElementType, 27> types = {
      {{"undefined"},      {"float", f32},    {"uint8", u8},      {"int8", i8},
       {"uint16", u16},    {"int16", i16},    {"int32", i32},     {"int64", i64},
       {"string"},         {"bool", boolean}, {"float16", f16},   {"double", f64},
       {"uint32", u32},    {"uint64", u64},   {"complex64"},      {"complex128"},
       {"bfloat16", bf16}, {"float8e4m3fn"},  {"float8e4m3fnuz"}, {"float8e5m2"},
       {"float8e5m2fnuz"}, {"uint4", u8, 4},  {"int4", i8, 4},    {"float4e2m1"},
       {"float8e8m0"},     {"uint2", u8, 2},  {"int2", i8, 2}}};
  return number >= 0 && number < std::ssize(types) ? types[number] : ElementType{"unknown"};
}

/// Splits each byte along the last axis into codes of `bits`, the lowest first, and keeps `count`.
Tensor unpack_codes(const Tensor& bytes, int bits, std::int64_t count);

}  // namespace weft::onnx
