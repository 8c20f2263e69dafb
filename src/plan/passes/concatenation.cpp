// Concatenation in place. Its result is allocated ahead, by a step that does nothing, and the steps
// that give its parts become in-place writes to their slices of it.

#include "core/layout.h"
#include "dispatch/execute.h"
#include "ops/pure_op.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"
#include "plan/passes/relocation.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {
namespace {

/// Copying a smaller part costs less than one more step does.
constexpr std::int64_t least_part_bytes = 16 << 10;

class Allocate final : public PureOp {
 public:
  explicit Allocate(Spec spec) : spec_(std::move(spec)) {}

  std::string_view name() const override { return "allocate"; }
  Specs outputs(const Specs& /*in*/) const override { return {spec_}; }
  bool cpu(const Tensors& /*in*/, const Tensors& /*out*/) const override { return true; }

 private:
  Spec spec_;
};

/// Runs an op with its first input as the result, and the rest as the op's own inputs.
class WritingInto final : public Op {
 public:
  explicit WritingInto(std::shared_ptr<const Op> op) : op_(std::move(op)) {}

  std::string_view name() const override { return op_->name(); }
  Specs outputs(const Specs& /*in*/) const override { return {}; }
  Traits traits() const override { return {.writes = {0}, .pure = true}; }
  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    execute(*op_, std::span(in.data(), in.size()).subspan(1), {in[0]});
    return true;
  }

 private:
  std::shared_ptr<const Op> op_;
};

Step writing_into(Step step, const Tensor& destination) {
  step.op = std::make_shared<WritingInto>(step.op);
  step.in.insert(step.in.begin(), destination);
  step.out.clear();
  return step;
}

/// Where `producer` should write, so that `part` of its result lands in `slice`. Undefined if it
/// cannot.
Tensor destination_for(const Step& producer, const Tensor& part, const Tensor& slice) {
  if (producer.out.size() != 1 || !producer.is_pure()) return {};
  const Tensor& result = producer.out[0];
  if (!part.is_contiguous() || part.numel() != result.numel() || part.dtype() != result.dtype() ||
      buffer_of(part)->bytes < least_part_bytes) {
    return {};
  }
  const Tensor destination = Relocation{part, slice}.translate(result);
  if (slice.is_contiguous()) return destination;
  const bool is_in_rows =
      viewed_as(slice, {slice.numel() / slice.size(-1), slice.size(-1)}).defined();
  const bool has_same_rows = result.size(axes_by_stride(result.spec()).back()) == slice.size(-1);
  return is_in_rows && has_same_rows && producer.op->traits().sliced_output ? destination
                                                                            : Tensor();
}

}  // namespace

void concatenate_in_place(Graph& graph) {
  std::optional<Usage> usage;
  std::map<int, std::vector<Step>> replacements;
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    const Step& cat = graph.steps[position];
    const std::optional<KnownOp> known = known_op_of(cat);
    if (!known || known->kind != KnownOp::Kind::concatenation) continue;
    const Tensor& whole = cat.out[0];
    if (!whole.device().is_cpu() || buffer_of(whole)->bytes < least_part_bytes) continue;
    if (!usage) usage.emplace(graph);

    BufferMap<int> uses;
    for (const Tensor& part : cat.in) ++uses[buffer_of(part)];
    std::vector<Step> copies;
    int first = position;
    Spec spec = whole.spec();
    for (const Tensor& part : cat.in) {
      spec.shape = part.shape();
      const Tensor slice = tensor_on(impl_of(whole).storage, spec);
      spec.offset += part.size(known->axis) * whole.stride(known->axis);
      if (part.numel() == 0) continue;
      const Buffer buffer = buffer_of(part);
      const int source = usage->source(buffer);
      const bool is_own = source >= 0 && usage->users(buffer) == 1 && uses[buffer] == 1 &&
                          usage->is_private(buffer) && !replacements.contains(source);
      const Tensor destination =
          is_own ? destination_for(graph.steps[source], part, slice) : Tensor();
      if (destination.defined()) {
        replacements[source] = {writing_into(graph.steps[source], destination)};
        first = std::min(first, source);
      } else {
        copies.push_back(writing_into(copy_step(part, slice, cat.caller), slice));
      }
    }
    if (first == position) continue;
    const Step allocation{
        std::make_shared<Allocate>(whole.spec()), {}, {whole}, cat.caller, cat.parts};
    replacements[first].insert(replacements[first].begin(), allocation);
    replacements[position] = std::move(copies);
  }
  if (!replacements.empty()) splice_steps(graph, replacements);
}

}  // namespace weft::plan
