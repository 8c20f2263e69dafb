// One in-place op, y += scale x, with a kernel in each vendor's own language.

#include <weft/index.h>
#include <weft/native.h>
#include <weft/op.h>

#include "checking.h"

using namespace weft;

constexpr std::int64_t block = 64;

// This much of CUDA C++ is HIP too.
const std::string cuda_code = R"(
extern "C" __global__ void add_scaled(float* y, const float* x, unsigned count, float scale) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += scale * x[i];
})";

const std::string msl_code = R"(
struct Arguments { device float* y; device const float* x; unsigned count; float scale; };
kernel void add_scaled(constant Arguments& a [[buffer(0)]], unsigned i [[thread_position_in_grid]]) {
  if (i < a.count) a.y[i] += a.scale * a.x[i];
})";

const std::string glsl_code = R"(#version 460
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(push_constant) uniform Arguments { Floats y; Floats x; uint count; float scale; };
void main() {
  const uint i = gl_GlobalInvocationID.x;
  if (i < count) y.at[i] += scale * x.at[i];
})";

const native::Kernel in_cuda({Language::cuda, cuda_code}, "add_scaled");
const native::Kernel in_hip({Language::hip, cuda_code}, "add_scaled");
const native::Kernel in_msl({Language::msl, msl_code}, "add_scaled");
const native::Kernel in_glsl({Language::glsl, glsl_code}, "main");

struct AddScaled : Op {
  explicit AddScaled(float factor) : scale(factor) {}

  std::string_view name() const override { return "add_scaled_"; }
  Traits traits() const override { return {.writes = {0}, .contiguous = {0, 1}}; }
  OpParameters parameters() const override { return {{"scale", Scalar(scale)}}; }

  Specs outputs(const Specs& in) const override {
    if (in[0].shape != in[1].shape) throw Error(ErrorKind::shape, "the shapes differ");
    if (in[0].numel() >= std::int64_t{1} << 31) throw Error(ErrorKind::shape, "too many elements");
    return {};
  }

  bool cuda(const Tensors& in, const Tensors&) const override { return run(in_cuda, block, in); }
  bool rocm(const Tensors& in, const Tensors&) const override { return run(in_hip, block, in); }
  bool metal(const Tensors& in, const Tensors&) const override { return run(in_msl, block, in); }
  bool vulkan(const Tensors& in, const Tensors&) const override { return run(in_glsl, 1, in); }

  bool run(const native::Kernel& kernel, std::int64_t threads, const Tensors& in) const {
    const std::int64_t count = in[0].numel();
    native::LaunchContext context(in[0].device());
    context.launch(kernel, {.blocks = {(count + block - 1) / block}, .threads = {threads}},
                   context.write<float>(in[0]), context.read<float>(in[1]),
                   static_cast<std::uint32_t>(count), scale);
    return true;
  }

  float scale;
};

void example(Device device) {
  const Tensor before = randn({3, 1000});
  const Tensor rows = before.to(device);
  // Each row is a view that starts within the storage.
  apply(AddScaled(0.5), {rows(1), rows(2)});
  expect_close("the rows", rows, stack({before(0), before(1) + 0.5 * before(2), before(2)}));
}

int main() {
  using enum DeviceKind;
  return on_devices_of({cuda, rocm, metal, vulkan}, example);
}
