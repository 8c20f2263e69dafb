#include "plan/random_program.h"

#include <fmt/core.h>
#include <weft/weft.h>

namespace weft::test {
namespace {

/// An op under any name, which wants a contiguous input and describes its output by that input.
struct Halve : Op {
  Halve(const char* any_name, bool is_pure) : label(any_name), declares_pure(is_pure) {}

  std::string_view name() const override { return label; }
  Traits traits() const override { return {.contiguous = {0}, .pure = declares_pure}; }
  Specs outputs(const Specs& in) const override { return {in[0]}; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    const auto* x = in[0].data<const float>();
    auto* y = out[0].data<float>();
    for (std::int64_t i = 0; i < out[0].numel(); ++i) y[i] = x[i] / 2;
    return true;
  }
  Tensors definition(const Tensors& in) const override { return {(in[0] / 2).contiguous()}; }
  Tensors backward(const Backward& context) const override { return {context.grads[0] / 2}; }

  const char* label;
  bool declares_pure;
};

/// What one step draws.
struct Draw {
  const Tensor& a;
  const Tensor& b;
  int axis;
  const char* name;
};

struct StepKind {
  const char* text;
  Tensor (*run)(const Draw&);
  bool writes = false;
};

constexpr ReduceOptions keepdim = {.keepdim = true};

// All are smooth and keep values near 1, so that rounding stays small in results and gradients.
const StepKind step_kinds[] = {
    {"tanh", [](const Draw& d) { return tanh(d.a); }},
    {"affine", [](const Draw& d) { return d.a * 0.75 + 0.25; }},
    {"gelu", [](const Draw& d) { return gelu(d.a); }},
    {"add", [](const Draw& d) { return d.a + d.b; }},
    {"mul", [](const Draw& d) { return d.a * sigmoid(d.b); }},
    {"matmul", [](const Draw& d) { return tanh(matmul(d.a, d.b) / 16); }},
    {"linear", [](const Draw& d) { return linear(d.a, d.b, d.b.select(1, 0)) / 16; }},
    {"mean", [](const Draw& d) { return mean(d.a, d.axis, keepdim); }},
    {"center", [](const Draw& d) { return d.a - sum(d.a, d.axis, keepdim) / 32; }},
    {"softmax", [](const Draw& d) { return softmax(d.a, d.axis); }},
    {"cumsum", [](const Draw& d) { return cumsum(d.a, d.axis) / 8; }},
    {"cat", [](const Draw& d) { return cat({d.a, d.b}, d.axis).slice(d.axis, 0, {}, 2); }},
    {"clone", [](const Draw& d) { return d.a.clone(); }},
    {"contiguous", [](const Draw& d) { return d.a.contiguous(); }},
    {"detach", [](const Draw& d) { return d.a.detach(); }},
    {"transpose", [](const Draw& d) { return d.a.transpose(0, 1); }},
    {"tail", [](const Draw& d) { return d.a.narrow(d.axis, 1, d.a.size(d.axis) - 1); }},
    {"head", [](const Draw& d) { return d.a.narrow(d.axis, 0, d.a.size(d.axis) - 1); }},
    {"first", [](const Draw& d) { return d.a.narrow(d.axis, 0, 1); }},
    {"expand", [](const Draw& d) { return d.a.expand(d.b.shape()); }},
    {"reshape", [](const Draw& d) { return d.a.reshape({d.a.size(1), d.a.size(0)}); }},
    {"custom op", [](const Draw& d) { return apply(Halve(d.name, d.axis == 0), {d.a})[0]; }},
    {"custom function",
     [](const Draw& d) {
       return elementwise(d.name, [](auto a, auto b) { return a * tanh(b) + 0.125; })(d.a, d.b);
     }},
    {"add_", [](const Draw& d) { return d.a.add_(d.b); }, true},
    {"mul_", [](const Draw& d) { return d.a.mul_(0.5); }, true},
    {"copy_", [](const Draw& d) { return d.a.copy_(d.b); }, true},
    {"fill_", [](const Draw& d) { return d.a.narrow(d.axis, 0, 1).fill_(0.5); }, true},
};

constexpr const char* op_names[] = {"linear", "matmul",     "conv2d", "add",  "mul",  "sum",
                                    "mean",   "batch_norm", "relu",   "copy", "pack", "own"};

}  // namespace

RandomProgram::RandomProgram(std::mt19937& random, Tensors pool, bool may_write) {
  // Half of the operands are the newest matrix, which makes chains for the passes to fuse.
  const auto operand = [&] { return random() % 2 == 0 ? pool.size() - 1 : random() % pool.size(); };
  const std::size_t length = 3 + random() % 12;
  while (steps_.size() < length) {
    const StepKind& kind = step_kinds[random() % std::size(step_kinds)];
    if (kind.writes && !may_write) continue;
    const std::size_t a = operand();
    const std::size_t b = random() % pool.size();
    const int axis = static_cast<int>(random() % 2);
    const char* name = op_names[random() % std::size(op_names)];
    const auto step = [=](const Tensors& all) { return kind.run({all[a], all[b], axis, name}); };
    try {
      const Tensor result = step(pool);
      if (result.numel() == 0) continue;
      pool.push_back(result);
    } catch (const Error&) {
      continue;  // The shapes do not fit, or the target may not be written.
    }
    steps_.emplace_back(step);
    text_ += fmt::format("%{} = {}(%{}, %{}, axis={}, name={})\n", pool.size() - 1, kind.text, a, b,
                         axis, name);
  }
  results_ = {pool.size() - 1, pool.size() - 2, random() % pool.size()};
  text_ += fmt::format("return %{}, %{}, %{}", results_[0], results_[1], results_[2]);
}

Tensors RandomProgram::operator()(Tensors pool) const {
  for (const auto& step : steps_) pool.push_back(step(pool));
  Tensors results;
  for (const std::size_t position : results_) results.push_back(pool[position]);
  return results;
}

}  // namespace weft::test
