#include "gpu/dialects/cpp_family.h"

#include "core/fail.h"

namespace weft::gpu {
namespace {

constexpr std::string_view cpp_primitives = R"(
#define wrapping(a, symbol, b) decltype(+(a))(u64(a) symbol u64(b))

u32 read_8(i64 address) { return *at(u8, address); }

void write_8(i64 address, u32 bits) { *at(u8, address) = u8(bits); }

u32 read_16(i64 address) { return *at(u16, address); }

void write_16(i64 address, u32 bits) { *at(u16, address) = u16(bits); }
)";

constexpr std::string_view cpp_word_accesses = R"(
U read_N(i64 address) { return *at(U, address); }

void write_N(i64 address, U bits) { *at(U, address) = bits; }
)";

constexpr std::string_view cpp_vector_accesses = R"(
Run<U> read_run_N(i64 address) { return *at(Run<U>, address); }

void write_run_N(i64 address, {{u32 a, u32 b, u32 c, u32 d|u64 a, u64 b, u64 c, u64 d}}) {
  *at(Run<U>, address) = Run<U>{U(a), U(b), U(c), U(d)};
}
)";

}  // namespace

std::string cpp_opening(const ThreadProgram& program, std::string_view long_type) {
  const bool is_inline = program.arguments_are_inline;
  return fmt::format(R"(using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned {0};
using i32 = int;
using i64 = {0};
using f32 = float;
{1}template <class E> struct alignas(4 * sizeof(E)) Run {{ E at[4]; }};
struct Arguments {{ i64 words[{2}]; }};
#define argument(word) {3}[word]
)",
                     long_type, program.uses_f64 ? "using f64 = double;\n" : "",
                     is_inline ? program.argument_words : 1,
                     is_inline ? "arguments.words" : "at(i64, arguments.words[0])");
}

Routines cpp_routines() {
  Routines routines("");
  routines.add(cpp_primitives);
  routines.add(cpp_word_accesses, "i32 i64");
  routines.add(cpp_vector_accesses, "i8 i16 i32 i64");
  return routines;
}

}  // namespace weft::gpu
