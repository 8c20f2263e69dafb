// CUDA C++, and HIP as a few differences from it.

#include "gpu/dialects/cuda.h"

#include "core/fail.h"
#include "core/immortal.h"
#include "gpu/dialects/cpp_family.h"
#include "gpu/dialects/printer.h"

namespace weft::gpu {
namespace {

constexpr Syntax cuda_hip_syntax = {.unroll = "_Pragma(\"unroll\")",
                                    .no_unroll = "_Pragma(\"unroll 1\")",
                                    .shared_barrier = "__syncthreads();",
                                    .full_barrier = "__syncthreads();"};

constexpr std::string_view cuda_hip_primitives = R"(
i64 block_id(i32 axis) { return axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z; }

#define is_nan(x) ((x) != (x))

#define nearest_integer(x) rint(x)

void write_shared_16(u32 slot, u32 bits) { reinterpret_cast<u16*>(shared_words)[slot] = u16(bits); }
)";

constexpr std::string_view cuda_hip_integer_primitives = R"(
void atomic_add_T(i64 address, T x) { atomicAdd(at(U, address), U(x)); }

U compare_and_swap_N(i64 address, U expected, U bits) {
  return atomicCAS(at(U, address), expected, bits);
}
)";

constexpr std::string_view cuda_hip_float_primitives = R"(
U bits_of_T(T x) { return U({{__float_as_uint|__double_as_longlong}}(x)); }

T from_bits_T(U bits) { return {{__uint_as_float(bits)|__longlong_as_double(i64(bits))}}; }

// These compilers keep to IEEE 754, so they need no optimization barrier.
T hidden_T(T x) { return x; }

void atomic_add_T(i64 address, T x) { atomicAdd(at(T, address), x); }
)";

// A generic pointer would have its address space looked up at each access, so these name global
// memory.
constexpr std::string_view cuda_access =
    "static_cast<type*>(__cvta_global_to_generic(u64(address)))";
constexpr std::string_view hip_access =
    "((type*)(__attribute__((address_space(1))) type*)(address))";

constexpr std::string_view cuda_primitives = R"ptx(
u32 shuffle_32(u32 bits, u32 distance) { return __shfl_xor_sync(lanes, bits, distance); }

f32 decode_f16(u32 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(bits)));
  return x;
}

u32 encode_f16(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
)ptx";

constexpr std::string_view cuda_product = R"ptx(
void mma_T(f32& s0, f32& s1, f32& s2, f32& s3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.T.T.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3)
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)ptx";

constexpr std::string_view hip_primitives = R"(
u32 shuffle_32(u32 bits, u32 distance) { return __shfl_xor(bits, i32(distance)); }

f32 decode_f16(u32 bits) { return f32(__builtin_bit_cast(_Float16, u16(bits))); }

u32 encode_f16(f32 x) { return __builtin_bit_cast(u16, _Float16(x)); }
)";

Routines make_cuda_hip_routines(Language language) {
  Routines routines = cpp_routines();
  routines.add(cuda_hip_primitives);
  routines.add(cuda_hip_integer_primitives, "i32 i64");
  routines.add(cuda_hip_float_primitives, "f32 f64");
  routines.add(language == Language::cuda ? cuda_primitives : hip_primitives);
  if (language == Language::cuda) routines.add(cuda_product, "f16 bf16");
  return routines;
}

std::string print_cuda_or_hip(const ThreadProgram& program, const Routines& routines,
                              std::string_view access, std::string_view constants) {
  std::string text = fmt::format("namespace generated {{\n{}#define at(type, address) {}\n{}",
                                 cpp_opening(program, "long long"), access, constants);
  text += "#define thread_id u32(threadIdx.x)\n";
  if (program.shared_words > 0) {
    text += fmt::format("__shared__ u32 shared_words[{}];\n", program.shared_words);
  }
  const std::string body = print(program.body, cuda_hip_syntax);
  return fmt::format(
      "{}\n{}\nextern \"C\" __global__ void __launch_bounds__({}) {}(Arguments arguments) {{\n"
      "{}}}\n}}\n",
      text, routines.needed_by(body, "static __device__ inline "), program.threads, cpp_entry,
      body);
}

}  // namespace

KernelSource print_cuda(const ThreadProgram& program) {
  static const Immortal<Routines> routines(make_cuda_hip_routines(Language::cuda));
  // A shuffle takes a mask of the active lanes, and a block may be smaller than a warp.
  const std::string lanes = fmt::format("constexpr u32 lanes = {:#x}u;\n",
                                        (std::uint64_t{1} << std::min(program.threads, 32)) - 1);
  return {
      Language::cuda, print_cuda_or_hip(program, *routines, cuda_access, lanes), {"--fmad=false"}};
}

KernelSource print_hip(const ThreadProgram& program) {
  static const Immortal<Routines> routines(make_cuda_hip_routines(Language::hip));
  return {
      Language::hip, print_cuda_or_hip(program, *routines, hip_access, ""), {"-ffp-contract=off"}};
}

}  // namespace weft::gpu
