#include "gpu/dialects/glsl.h"

#include <algorithm>

#include "core/fail.h"
#include "core/immortal.h"
#include "gpu/dialects/printer.h"
#include "gpu/dialects/routines.h"

namespace weft::gpu {
namespace {

constexpr std::string_view glsl_preamble = R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#define i32 int
#define u32 uint
#define i64 int64_t
#define u64 uint64_t
#define f32 float
#define f64 double
#define thread_id gl_LocalInvocationID.x
)";

constexpr std::string_view glsl_primitives = R"(
#define block_id(axis) i64(gl_WorkGroupID[axis])

#define wrapping(a, operator, b) (a operator b)

#define is_nan(x) isnan(x)

#define nearest_integer(x) roundEven(x)

// A tensor is reached through a reference to a block that holds one element.
#define declare_reference(name, type, bytes) \
  layout(buffer_reference, buffer_reference_align = bytes) COHERENCE buffer name { type value; }

#define at_8(address) Element8(u64(address)).value
declare_reference(Element8, uint8_t, 1);

#define at_16(address) Element16(u64(address)).value
declare_reference(Element16, uint16_t, 2);

#define at_32(address) Element32(u64(address)).value
declare_reference(Element32, u32, 4);

#define at_64(address) Element64(u64(address)).value
declare_reference(Element64, u64, 8);

u32 read_8(i64 address) { return u32(at_8(address)); }

void write_8(i64 address, u32 bits) { at_8(address) = uint8_t(bits); }

u32 read_16(i64 address) { return u32(at_16(address)); }

void write_16(i64 address, u32 bits) { at_16(address) = uint16_t(bits); }
)";

constexpr std::string_view glsl_integer_primitives = R"(
U read_N(i64 address) { return at_N(address); }

void write_N(i64 address, U bits) { at_N(address) = bits; }

void atomic_add_T(i64 address, T x) { atomicAdd(at_N(address), U(x)); }

U compare_and_swap_N(i64 address, U expected, U bits) {
  return atomicCompSwap(at_N(address), expected, bits);
}
)";

constexpr std::string_view glsl_float_primitives = R"(
U bits_of_T(T x) { return {{floatBitsToUint|doubleBitsToUint64}}(x); }

T from_bits_T(U bits) { return {{uintBitsToFloat|uint64BitsToDouble}}(bits); }

#define at_T(address) Element_T(u64(address)).value
declare_reference(Element_T, T, {{4|8}});

void atomic_add_T(i64 address, T x) { atomicAdd(at_T(address), x); }
)";

Routines make_glsl_routines(bool adds_f32, bool adds_f64) {
  Routines routines("LF");
  routines.add(glsl_primitives);
  routines.add(glsl_integer_primitives, "i32 i64");
  routines.add(glsl_float_primitives, "f32 f64");
  constexpr std::string_view fallback =
      "void atomic_add_T(i64 address, T x) { add_by_swapping_T(address, x); }";
  if (!adds_f32) routines.add(fallback, "f32");
  if (!adds_f64) routines.add(fallback, "f64");
  return routines;
}

template <bool AddsF32, bool AddsF64>
const Routines& glsl_routines_with() {
  static const Immortal<Routines> routines(make_glsl_routines(AddsF32, AddsF64));
  return *routines;
}

const Routines& glsl_routines_for(const Capabilities& device) {
  if (device.atomic_add_f32) {
    return device.atomic_add_f64 ? glsl_routines_with<true, true>()
                                 : glsl_routines_with<true, false>();
  }
  return device.atomic_add_f64 ? glsl_routines_with<false, true>()
                               : glsl_routines_with<false, false>();
}

bool has_full_barrier(const Statements& body) {
  return std::any_of(body.begin(), body.end(), [](const Statement& statement) {
    return statement.kind == Statement::Kind::full_barrier || has_full_barrier(statement.body);
  });
}

constexpr Syntax glsl_syntax = {.unroll = "[[unroll]]",
                                .no_unroll = "[[dont_unroll]]",
                                .shared_barrier = "barrier();",
                                .full_barrier = "groupMemoryBarrier(); barrier();"};

/// Declares each float variable and result `precise`, which forbids the compiler to reassociate or
/// contract the arithmetic that leads to it.
std::string made_precise(std::string_view code) {
  std::string text;
  while (!code.empty()) {
    const std::string_view line = code.substr(0, code.find('\n') + 1);
    code.remove_prefix(line.size());
    const std::string_view words = line.substr(line.find_first_not_of(' '));
    text.append(line.size() - words.size(), ' ');
    if (words.starts_with("f32 ") || words.starts_with("f64 ")) text += "precise ";
    text += words;
  }
  return text;
}

std::string argument_block(const ThreadProgram& program) {
  const std::string words = fmt::format("{{ i64 words[{}]; }}", program.argument_words);
  if (program.arguments_are_inline) {
    return "layout(push_constant) uniform Arguments " + words +
           ";\n#define argument(word) words[word]\n";
  }
  return "layout(buffer_reference, buffer_reference_align = 8) readonly buffer Words " + words +
         ";\nlayout(push_constant) uniform Arguments { Words arguments; };\n"
         "#define argument(word) arguments.words[word]\n";
}

}  // namespace

std::string print_glsl(const ThreadProgram& program, const Capabilities& capabilities) {
  std::string text(glsl_preamble);
  text += fmt::format("#define COHERENCE{}\n", has_full_barrier(program.body) ? " coherent" : "");
  if (capabilities.preserves_special_floats) {
    // SPIR-V's SignedZeroInfNanPreserve, which glslang lets a shader state for one width only.
    text += fmt::format("spirv_execution_mode(capabilities = [4466], 4461, {});\n",
                        program.uses_f64 ? 64 : 32);
  }
  text += fmt::format("layout(local_size_x = {}) in;\n", program.threads);
  text += argument_block(program);
  if (program.shared_words > 0) {
    text += fmt::format("shared u32 shared_words[{}];\n", program.shared_words);
  }

  const std::string entry = "\nvoid main() {\n" + print(program.body, glsl_syntax) + "}\n";
  return text + '\n' + made_precise(glsl_routines_for(capabilities).needed_by(entry) + entry);
}

}  // namespace weft::gpu
