#include <weft/autocast.h>
#include <weft/ops.h>
#include <weft/quantized.h>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "cpu/quantized/byte_product.h"
#include "ops/producer.h"

namespace weft {
namespace {

cpu::AnyMatrix bytes_of_matrix(const Tensor& matrix) {
  if (!matrix.defined()) return {};
  return {address_of(matrix), matrix.dtype(), matrix.stride(0), matrix.stride(1)};
}

class PackBytes final : public PureOp {
 public:
  std::string_view name() const override { return "pack_bytes"; }
  Traits traits() const override { return {.pure = true, .lossless = true}; }

  Specs outputs(const Specs& in) const override {
    const std::int64_t width = cpu::byte_panel_width();
    return {
        Spec(DType::i32, {ceil_div(in[0].size(1), width), ceil_div(in[0].size(0), 4) + 1, width})};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    cpu::pack_bytes(bytes_of_matrix(in[0]), in[0].size(0), in[0].size(1),
                    static_cast<std::uint32_t*>(address_of(out[0])));
    return true;
  }

  Tensor unpacked(const Tensor& packed, const Spec& weight) const override {
    const Tensor bytes =
        tensor_on(impl_of(packed).storage,
                  Spec(DType::u8, {packed.size(0), packed.size(1), packed.size(2), 4}));
    const Tensor codes = bytes.permute({1, 3, 0, 2}).flatten(2).flatten(0, 1);
    const Tensor matrix = codes.narrow(0, 0, weight.size(0)).narrow(1, 0, weight.size(1));
    return weight.dtype == DType::u8 ? matrix : (matrix ^ 0x80).to(DType::i8);
  }
};

/// Takes a matrix, packed weights, and the zero points of both as matrices, which may be absent.
class PackedByteProduct final : public Producer {
 public:
  PackedByteProduct(Shape shape, DType weights) : shape_(std::move(shape)), weights_(weights) {}

  std::string_view name() const override { return "integer_matmul"; }
  OpParameters parameters() const override {
    return {{"shape", shape_}, {"weights", std::string(to_string(weights_))}};
  }
  Specs outputs(const Specs& /*in*/) const override { return {Spec(DType::i32, shape_)}; }
  Traits traits() const override { return {.contiguous = {0}, .pure = true, .cpu_epilogue = true}; }

  bool produce(const Tensors& in, const Tensors& out,
               const cpu::Epilogue* epilogue) const override {
    cpu::multiply_bytes({.rows = in[0].size(0),
                         .columns = shape_.back(),
                         .depth = in[0].size(1),
                         .a = bytes_of_matrix(in[0]),
                         .panels = static_cast<const std::uint32_t*>(address_of(in[1])),
                         .b_dtype = weights_,
                         .a_zeros = bytes_of_matrix(in[2]),
                         .b_zeros = bytes_of_matrix(in[3]),
                         .c = elements_of<std::int32_t>(out[0]),
                         .epilogue = epilogue});
    return true;
  }

 private:
  Shape shape_;
  DType weights_;
};

/// The zero points, broadcast to `codes` but for the axis that is summed over.
Tensor checked_zero_points(const Tensor& codes, const Tensor& zeros, int summed) {
  if ((codes.dtype() != DType::u8 && codes.dtype() != DType::i8) || codes.dim() < 2) {
    fail(ErrorKind::dtype, "expected matrices of u8 or i8, got {}", codes.spec());
  }
  if (!zeros.defined()) return {};
  Shape shape = codes.shape();
  shape[codes.dim() + summed] = 1;
  if (zeros.dtype() != codes.dtype()) {
    fail(ErrorKind::dtype, "the zero points {} do not go with {}", zeros.spec(), codes.spec());
  }
  return zeros.expand(shape);
}

Tensor centered_codes(const Tensor& codes, const Tensor& zeros) {
  return zeros.defined() ? codes.to(DType::i32) - zeros.to(DType::i32) : codes.to(DType::i32);
}

/// For one matrix of weights. Packing is an op of its own, which a plan runs ahead.
Tensor multiply_packed(const Tensor& a, const Tensor& b, const Tensor& a_zeros,
                       const Tensor& b_zeros) {
  Shape shape = a.shape();
  shape.back() = b.size(1);
  const auto as_rows = [](const Tensor& x) { return x.defined() ? x.flatten(0, -2) : x; };
  return apply(PackedByteProduct(shape, b.dtype()),
               {as_rows(a), apply(PackBytes(), {b})[0], as_rows(a_zeros), b_zeros})[0];
}

}  // namespace

Tensor integer_matmul(const Tensor& a, const Tensor& b, const IntegerMatmulOptions& options) {
  const OpScope scope("integer_matmul");
  const Tensor a_zeros = checked_zero_points(a, options.a_zero_point, -1);
  const Tensor b_zeros = checked_zero_points(b, options.b_zero_point, -2);
  if (a.size(-1) != b.size(-2)) {
    fail(ErrorKind::shape, "inner sizes differ: {} and {}", a.shape(), b.shape());
  }
  if (a.device().is_cpu() && b.dim() == 2 && a.numel() > 0 && b.numel() > 0)
    return multiply_packed(a, b, a_zeros, b_zeros);
  const Tensor left = centered_codes(a, a_zeros);
  const Tensor right = centered_codes(b, b_zeros);
  // Sums of so few products are exact in f32, whose kernels are faster.
  if (a.size(-1) > (1 << 24) / (255 * 255) || !a.device().is_cpu()) return matmul(left, right);
  const Autocast exactly({});
  return matmul(left.to(DType::f32), right.to(DType::f32)).to(DType::i32);
}

}  // namespace weft
