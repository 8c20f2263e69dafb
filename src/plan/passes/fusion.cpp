// Greedy fusion of elementwise steps. Each is deferred until a step that cannot be fused with it
// reads its result, or a step mutates its inputs. An elementwise step that reads deferred results,
// without a view or a broadcast, joins their chain. Each chain is emitted as one `FusedMap`.

#include <algorithm>
#include <list>

#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

// These keep a kernel's arguments within any GPU's limits, and its blocks in the CPU's L1 cache.
constexpr std::size_t most_tensors = 12;
constexpr std::size_t most_steps = 48;

struct Chain {
  const Step* source_of(Buffer buffer) const {
    const auto found = std::ranges::find_if(
        steps, [&](const Step& step) { return buffer_of(step.out[0]) == buffer; });
    return found == steps.end() ? nullptr : &*found;
  }

  bool feeds(const Step& step) const {
    return std::ranges::any_of(step.in, [&](const Tensor& in) { return source_of(buffer_of(in)); });
  }

  bool reads(Buffer region) const {
    return std::ranges::any_of(steps, [&](const Step& step) {
      return std::ranges::any_of(
          step.in, [&](const Tensor& in) { return in.defined() && alias_set_of(in) == region; });
    });
  }

  bool can_take(const Step& step) const {
    return std::ranges::all_of(step.in, [&](const Tensor& input) {
      const Step* source = source_of(buffer_of(input));
      return !source || (is_same_operand(source->out[0], input) &&
                         input.shape() == step.out[0].shape() && may_skip_narrowing(*source, step));
    });
  }

  void append(const Chain& other) {
    steps.insert(steps.end(), other.steps.begin(), other.steps.end());
  }

  std::vector<Step> steps;
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : usage_(graph) {}

  void add(const Step& step) {
    if (!formula_of(step) || step.out.size() != 1) {
      release_if([&](const Chain& chain) { return chain.feeds(step); });
      for (const Tensor& target : step.written()) {
        release_if([&](const Chain& chain) { return chain.reads(alias_set_of(target)); });
      }
      return steps_.push_back(step);
    }
    Chain joined;
    for (auto chain = deferred_.begin(); chain != deferred_.end();) {
      if (!chain->feeds(step)) {
        ++chain;
        continue;
      }
      Chain larger = joined;
      larger.append(*chain);
      larger.steps.push_back(step);
      chain->can_take(step) && fits(larger) ? joined.append(*chain) : emit(*chain);
      chain = deferred_.erase(chain);
    }
    joined.steps.push_back(step);
    deferred_.push_back(std::move(joined));
  }

  std::vector<Step> finish() {
    release_if([](const Chain&) { return true; });
    return std::move(steps_);
  }

 private:
  bool fits(const Chain& chain) const {
    if (chain.steps.size() > most_steps) return false;
    Tensors operands = usage_.live_out(chain.steps);
    for (const Step& step : chain.steps) {
      for (const Tensor& input : step.in) {
        const auto is_input = [&](const Tensor& other) { return is_same_operand(input, other); };
        if (input.defined() && !chain.source_of(buffer_of(input)) &&
            std::ranges::none_of(operands, is_input)) {
          operands.push_back(input);
        }
      }
    }
    return operands.size() <= most_tensors;
  }

  void emit(const Chain& chain) {
    if (chain.steps.size() == 1) return steps_.push_back(chain.steps[0]);
    FormulaWriter writer;
    for (const Step& step : chain.steps) writer.add(step);
    const Tensors results = usage_.live_out(chain.steps);
    if (!results.empty()) steps_.push_back(writer.finish(results));
  }

  template <class Test>
  void release_if(const Test& test) {
    deferred_.remove_if([&](const Chain& chain) {
      const bool is_due = test(chain);
      if (is_due) emit(chain);
      return is_due;
    });
  }

  const Usage usage_;
  std::list<Chain> deferred_;  // The deferred chains. None reads a result of another.
  std::vector<Step> steps_;
};

}  // namespace

void fuse_maps(Graph& graph) {
  Fuser fuser(graph);
  for (const Step& step : graph.steps) fuser.add(step);
  graph.steps = fuser.finish();
}

}  // namespace weft::plan
