// Elementwise arithmetic, comparisons, logic and conversions.

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

using Binary = Tensor (*)(const Operand&, const Operand&);

/// A constant with one element goes in as a number, which lets kernels and patterns specialize.
Tensor combine(const Call& call, Binary function) {
  if (call.spec(0).dtype == call.spec(1).dtype) {
    if (const auto number = call.known_number(1, call.spec(0).dim()))
      return function(call[0], *number);
    if (const auto number = call.known_number(0, call.spec(1).dim()))
      return function(*number, call[1]);
  }
  return function(call[0], call[1]);
}

template <Binary Function>
NodeFunction binary(NodeReader& /*node*/) {
  return [](const Call& call) { return combine(call, Function); };
}

template <Tensor (*Function)(const Tensor&, const Tensor&)>
NodeFunction logical(NodeReader& /*node*/) {
  return [](const Call& call) { return Function(call[0], call[1]); };
}

template <Binary Function>
Results fold_inputs(const Call& call) {
  Tensor result = call.size() == 1 ? call[0] : combine(call, Function);
  for (std::size_t i = 2; i < call.size(); ++i) result = Function(result, call[i]);
  return result;
}

Results mean_of_inputs(const Call& call) { return fold_inputs<add>(call)[0].tensor / call.size(); }

Results divide(const Call& call) {
  if (is_integer(call.spec(0).dtype)) return combine(call, trunc_divide);
  return combine(call, div);
}

Results power(const Call& call) {
  const Tensor base = call[0];
  const bool is_fractional = is_integer(base.dtype()) && !is_integer(call.spec(1).dtype);
  const Tensor wide = is_fractional ? base.to(DType::f64) : base;
  if (const auto exponent = call.known_number(1, base.dim()))
    return pow(wide, *exponent).to(base.dtype());
  return pow(widened(wide), call[1].to(widened(wide).dtype())).to(base.dtype());
}

NodeFunction modulo(NodeReader& node) {
  const Binary function = node.flag("fmod") ? Binary{fmod} : Binary{remainder};
  return [=](const Call& call) { return combine(call, function); };
}

NodeFunction bit_shift(NodeReader& node) {
  node.text("direction");
  const bool goes_left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return [=](const Call& call) {
    return combine(call, goes_left ? bitwise_left_shift : bitwise_right_shift);
  };
}

NodeFunction is_infinite(NodeReader& node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  return [=](const Call& call) {
    if (negative != positive) return negative ? isneginf(call[0]) : isposinf(call[0]);
    return negative ? isinf(call[0]) : zeros_like(call[0], {DType::boolean});
  };
}

/// An input as a number, if it is known and has one element and at most `rank` axes.
class NumberOrTensor {
 public:
  NumberOrTensor(const Call& call, std::size_t position, int rank)
      : number_(call.has(position) ? call.known_number(position, rank) : std::nullopt),
        tensor_(number_ ? Tensor() : call.optional(position)) {}

  std::optional<Operand> operand() const {
    if (number_) return *number_;
    return tensor_.defined() ? std::optional<Operand>(tensor_) : std::nullopt;
  }

 private:
  std::optional<Scalar> number_;
  Tensor tensor_;
};

Results select(const Call& call) {
  const int rank = call.spec(0).dim();
  if (call.spec(1).dtype == call.spec(2).dtype) {
    if (const auto number = call.known_number(2, rank)) return where(call[0], call[1], *number);
    if (const auto number = call.known_number(1, rank)) return where(call[0], *number, call[2]);
  }
  return where(call[0], call[1], call[2]);
}

NodeFunction clip(NodeReader& node) {
  if (node.version() < 11) {
    node.refuse_input(1, "min");
    node.refuse_input(2, "max");
    constexpr double largest = std::numeric_limits<float>::max();
    return [low = node.number("min", -largest), high = node.number("max", largest)](
               const Call& call) { return clamp(call[0], low, high); };
  }
  return [](const Call& call) {
    const NumberOrTensor low(call, 1, max_rank);
    const NumberOrTensor high(call, 2, max_rank);
    return call.size() == 1 ? call[0] : clamp(call[0], low.operand(), high.operand());
  };
}

// These two attributes only concern 8-bit floats, which are refused.
NodeFunction cast(NodeReader& node) {
  node.accept({"saturate", "round_mode"});
  return [dtype = node.dtype("to")](const Call& call) { return call[0].to(dtype); };
}

NodeFunction cast_like(NodeReader& node) {
  node.accept({"saturate", "round_mode"});
  if (node.packed_bits(1) != 0)
    fail(ErrorKind::unsupported, "weft has no integers of under 8 bits");
  return [](const Call& call) { return call[0].to(call.spec(1).dtype); };
}

/// A view of the same bits as another dtype of the same size.
struct ViewAsDtype : Op {
  explicit ViewAsDtype(DType wanted) : dtype(wanted) {}

  std::string_view name() const override { return "bit_cast"; }
  Traits traits() const override { return {.differentiable = {}, .view = true, .pure = true}; }
  OpParameters parameters() const override {
    return {{"dtype", std::string(weft::to_string(dtype))}};
  }

  Specs outputs(const Specs& in) const override {
    if (size_of(dtype) != size_of(in[0].dtype))
      fail(ErrorKind::dtype, "{} and {} differ in size", in[0].dtype, dtype);
    Spec view = in[0];
    view.dtype = dtype;
    return {view};
  }

  DType dtype;
};

NodeFunction bit_cast(NodeReader& node) {
  return [dtype = node.dtype("to")](const Call& call) { return view_as_dtype(call[0], dtype); };
}

}  // namespace

Tensor view_as_dtype(const Tensor& x, DType dtype) {
  if (dtype == DType::boolean) return view_as_dtype(x, DType::u8).to(dtype);
  return apply(ViewAsDtype(dtype), {x})[0];
}

Definitions arithmetic_ops() {
  return {
      {"Abs", unary<abs>, 1, 1},
      {"Acos", unary<acos>, 1, 1},
      {"Acosh", unary<acosh>, 1, 1},
      {"Add", binary<add>, 2, 2},
      {"And", logical<logical_and>, 2, 2},
      {"Asin", unary<asin>, 1, 1},
      {"Asinh", unary<asinh>, 1, 1},
      {"Atan", unary<atan>, 1, 1},
      {"Atanh", unary<atanh>, 1, 1},
      {"BitCast", bit_cast, 1, 1},
      {"BitShift", bit_shift, 2, 2},
      {"BitwiseAnd", binary<bitwise_and>, 2, 2},
      {"BitwiseNot", unary<bitwise_not>, 1, 1},
      {"BitwiseOr", binary<bitwise_or>, 2, 2},
      {"BitwiseXor", binary<bitwise_xor>, 2, 2},
      {"Cast", cast, 1, 1},
      {"CastLike", cast_like, 2, 2},
      {"Ceil", unary<ceil>, 1, 1},
      {"Clip", clip, 1, 3, {.fixed = {1, 2}}},
      {"Cos", unary<cos>, 1, 1},
      {"Cosh", unary<cosh>, 1, 1},
      {"Div", plain<divide>, 2, 2},
      {"Equal", binary<eq>, 2, 2, {.fixed = {0, 1}}},
      {"Erf", unary<erf>, 1, 1},
      {"Exp", unary<exp>, 1, 1},
      {"Expm1", unary<expm1>, 1, 1},
      {"Floor", unary<floor>, 1, 1},
      {"Greater", binary<gt>, 2, 2, {.fixed = {0, 1}}},
      {"GreaterOrEqual", binary<ge>, 2, 2, {.fixed = {0, 1}}},
      {"IsInf", is_infinite, 1, 1},
      {"IsNaN", unary<isnan>, 1, 1},
      {"Less", binary<lt>, 2, 2, {.fixed = {0, 1}}},
      {"LessOrEqual", binary<le>, 2, 2, {.fixed = {0, 1}}},
      {"Log", unary<log>, 1, 1},
      {"Log1p", unary<log1p>, 1, 1},
      {"Max", plain<fold_inputs<maximum>>, 1, any_number},
      {"Mean", plain<mean_of_inputs>, 1, any_number},
      {"Min", plain<fold_inputs<minimum>>, 1, any_number},
      {"Mod", modulo, 2, 2},
      {"Mul", binary<mul>, 2, 2},
      {"Neg", unary<neg>, 1, 1},
      {"Not", unary<logical_not>, 1, 1},
      {"Or", logical<logical_or>, 2, 2},
      {"Pow", plain<power>, 2, 2, {.fixed = {1}}},
      {"Reciprocal", unary<reciprocal>, 1, 1},
      {"Round", unary<round>, 1, 1},
      {"Sign", unary<sign>, 1, 1},
      {"Sin", unary<sin>, 1, 1},
      {"Sinh", unary<sinh>, 1, 1},
      {"Sqrt", unary<sqrt>, 1, 1},
      {"Sub", binary<sub>, 2, 2},
      {"Sum", plain<fold_inputs<add>>, 1, any_number},
      {"Tan", unary<tan>, 1, 1},
      {"Tanh", unary<tanh>, 1, 1},
      {"Where", plain<select>, 3, 3},
      {"Xor", logical<logical_xor>, 2, 2},
  };
}

}  // namespace weft::onnx
