#include "io/gguf_types.h"

namespace weft::gguf {
namespace {

/// All that ggml has or had.
constexpr std::array tensor_types = {
    TensorType{0, "f32", 1, 4, DType::f32},
    TensorType{1, "f16", 1, 2, DType::f16},
    TensorType{2, "q4_0", 32, 18},
    TensorType{3, "q4_1", 32, 20},
    TensorType{4, "q4_2", 16, 10},
    TensorType{5, "q4_3", 16, 12},
    TensorType{6, "q5_0", 32, 22},
    TensorType{7, "q5_1", 32, 24},
    TensorType{8, "q8_0", 32, 34},
    TensorType{9, "q8_1", 32, 36},
    TensorType{10, "q2_k", 256, 84},
    TensorType{11, "q3_k", 256, 110},
    TensorType{12, "q4_k", 256, 144},
    TensorType{13, "q5_k", 256, 176},
    TensorType{14, "q6_k", 256, 210},
    TensorType{15, "q8_k", 256, 292},
    TensorType{16, "iq2_xxs", 256, 66},
    TensorType{17, "iq2_xs", 256, 74},
    TensorType{18, "iq3_xxs", 256, 98},
    TensorType{19, "iq1_s", 256, 50},
    TensorType{20, "iq4_nl", 32, 18},
    TensorType{21, "iq3_s", 256, 110},
    TensorType{22, "iq2_s", 256, 82},
    TensorType{23, "iq4_xs", 256, 136},
    TensorType{24, "i8", 1, 1, DType::i8},
    TensorType{25, "i16", 1, 2, DType::i16},
    TensorType{26, "i32", 1, 4, DType::i32},
    TensorType{27, "i64", 1, 8, DType::i64},
    TensorType{28, "f64", 1, 8, DType::f64},
    TensorType{29, "iq1_m", 256, 56},
    TensorType{30, "bf16", 1, 2, DType::bf16},
    TensorType{31, "q4_0_4_4", 32, 18},
    TensorType{32, "q4_0_4_8", 32, 18},
    TensorType{33, "q4_0_8_8", 32, 18},
    TensorType{34, "tq1_0", 256, 54},
    TensorType{35, "tq2_0", 256, 66},
    TensorType{36, "iq4_nl_4_4", 32, 18},
    TensorType{37, "iq4_nl_4_8", 32, 18},
    TensorType{38, "iq4_nl_8_8", 32, 18},
    TensorType{39, "mxfp4", 32, 17},
    TensorType{40, "nvfp4", 64, 36},
    TensorType{41, "q1_0", 128, 18},
    TensorType{42, "q2_0", 64, 18},
};

}  // namespace

TensorType TensorType::numbered(std::uint32_t id) {
  for (const TensorType& type : tensor_types) {
    if (type.id == id) return type;
  }
  return {id};
}

std::optional<TensorType> TensorType::named(std::string_view name) {
  for (const TensorType& type : tensor_types) {
    if (type.name == name) return type;
  }
  return {};
}

std::string TensorType::label() const {
  return name.empty() ? "type " + std::to_string(id) : std::string(name);
}

const cpu::BlockLayout* TensorType::layout() const {
  for (const cpu::BlockLayout& known : cpu::block_layouts) {
    if (known.name == name) return &known;
  }
  return nullptr;
}

bool TensorType::is_block_format() const {
  return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16 || layout() != nullptr;
}

}  // namespace weft::gguf
