// The host's side of <weft/native/elementwise.cuh>. A gradient is computed for every element of the
// result, and weft's own sum then takes it to the shape of its operand, so no two threads race.

#include <algorithm>
#include <map>
#include <mutex>

#include <weft/native/elementwise.h>
#include <weft/native/elementwise_arguments.h>
#include <weft/native/launch_context.h>
#include <weft/op.h>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/broadcast.h"
#include "ops/portable/parts/elementwise_launch.h"

namespace weft::native {
namespace {

using detail::ElementwiseArguments;
static_assert(ElementwiseArguments::most_axes == max_rank);

constexpr std::int64_t threads_per_block = 256;
constexpr std::int64_t most_blocks = 65535;
constexpr int function_itself = -1;

}  // namespace

struct Elementwise::State {
  Kernel kernel_for(Device device, DType dtype, std::size_t operands, std::size_t parameters) {
    const std::string entry = fmt::format("{}_{}_{}_{}", name, operands, parameters,
                                          dtype == DType::f64 ? "double" : "float");
    std::unique_lock lock(mutex);
    const Kernel kernel = kernels.try_emplace(entry, source, entry).first->second;
    lock.unlock();
    try {
      kernel.precompile(device);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("no kernel named") == std::string_view::npos) throw;
      fail(ErrorKind::argument, "the source has no WEFT_{}_OP({}, ..., {}), as this call needs",
           operands == 1 ? "UNARY" : "BINARY", name, parameters);
    }
    return kernel;
  }

  const std::string name;
  const KernelSource source;
  std::mutex mutex = {};
  std::map<std::string, Kernel> kernels = {};
};

/// The function, or else a derivative times one more input, the gradient.
class Elementwise::Call final : public Op {
 public:
  Call(std::shared_ptr<State> state, Parameters numbers, int operand)
      : state_(std::move(state)), numbers_(std::move(numbers)), operand_(operand) {}

  std::string_view name() const override { return state_->name; }

  Specs outputs(const Specs& in) const override {
    if (numbers_.size() > ElementwiseArguments::most_parameters) {
      fail(ErrorKind::argument, "expected at most {} parameters, got {}",
           ElementwiseArguments::most_parameters, numbers_.size());
    }
    Shape shape;
    for (const Spec& x : in) {
      if (!x) fail(ErrorKind::argument, "an operand is undefined");
      if (!is_floating_point(x.dtype) || size_of(x.dtype) == 1) {
        fail(ErrorKind::dtype, "expected f16, bf16, f32 or f64, got {}", x);
      }
      if (x.dtype != in[0].dtype) fail(ErrorKind::dtype, "dtypes differ: {} and {}", in[0], x);
      const std::optional<Shape> joint = try_broadcast(shape, x.shape);
      if (!joint) fail(ErrorKind::shape, "shapes do not broadcast: {} and {}", shape, x.shape);
      shape = *joint;
    }
    return {Spec(in[0].dtype, shape)};
  }

  bool cuda(const Tensors& in, const Tensors& out) const override {
    if (size_of(out[0].dtype()) > 2) {
      launch(in, out[0]);
      return true;
    }
    Tensors wide;
    for (const Tensor& x : in) wide.push_back(x.to(DType::f32));
    out[0].copy_(apply(*this, wide)[0].to(out[0].dtype()));
    return true;
  }

  Tensors backward(const Backward& context) const override {
    if (operand_ != function_itself) {
      fail(ErrorKind::autograd, "{} has no second derivative", name());
    }
    Tensors inputs = context.in;
    inputs.push_back(context.grads[0]);
    Tensors gradients(context.in.size());
    for (int i = 0; i < std::ssize(gradients); ++i) {
      if (!context.needs.contains(i)) continue;
      gradients[i] =
          sum_to_shape(apply(Call(state_, numbers_, i), inputs)[0], context.specs[i].shape);
    }
    return gradients;
  }

  Saved saved(Positions /*needs*/) const override { return {.inputs = Positions::all()}; }

  OpParameters parameters() const override {
    // Two ops of one name may have different sources.
    const auto source = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(state_.get()));
    OpParameters list = {{"source", Scalar(source)}, {"derivative", Scalar(operand_)}};
    for (const double number : numbers_) list.push_back({"parameter", Scalar(number)});
    return list;
  }

 private:
  void launch(const Tensors& in, const Tensor& result) const {
    const std::size_t operands = in.size() - (operand_ == function_itself ? 0 : 1);
    const Kernel kernel =
        state_->kernel_for(result.device(), result.dtype(), operands, numbers_.size());
    if (result.numel() == 0) return;
    Tensors all = {result};
    all.append(in);
    const Tensors views = portable::merge_axes(all);

    LaunchContext context(result.device());
    ElementwiseArguments arguments = {};
    arguments.result = context.write<void>(result);
    for (std::size_t i = 0; i < in.size(); ++i) {
      const Tensor& x = views[i + 1];
      arguments.inputs[i] = context.read<void>(x);
      std::copy(x.strides().begin(), x.strides().end(), arguments.strides[i]);
    }
    std::copy(views[0].shape().begin(), views[0].shape().end(), arguments.sizes);
    std::copy(numbers_.begin(), numbers_.end(), arguments.parameters);
    arguments.count = result.numel();
    arguments.axes = views[0].dim();
    arguments.operand = operand_;
    const std::int64_t blocks = std::min(ceil_div(result.numel(), threads_per_block), most_blocks);
    context.launch(kernel, {.blocks = {blocks}, .threads = {threads_per_block}}, arguments);
  }

  std::shared_ptr<State> state_;
  Parameters numbers_;
  int operand_;
};

Elementwise::Elementwise(std::string name, KernelSource source)
    : state_(new State{std::move(name), std::move(source)}) {}

Tensor Elementwise::operator()(const Tensor& x, const Parameters& parameters) const {
  return apply(Call(state_, parameters, function_itself), {x})[0];
}

Tensor Elementwise::operator()(const Tensor& a, const Tensor& b,
                               const Parameters& parameters) const {
  return apply(Call(state_, parameters, function_itself), {a, b})[0];
}

}  // namespace weft::native
