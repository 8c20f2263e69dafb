// Greedy fusion of elementwise steps. Each is deferred until a step that cannot be fused with it
// reads its result, or a step mutates its inputs. An elementwise step that reads deferred results,
// without a view or a broadcast, joins their chain. Each chain is emitted as one `FusedMap`.

#include <algorithm>
#include <map>

#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

// These keep a kernel's arguments within any GPU's limits, and its blocks in the CPU's L1 cache.
constexpr std::size_t most_tensors = 12;
constexpr std::size_t most_steps = 48;

/// Its pointers are to the operands of its steps.
struct Chain {
  /// A result that the kernel must store.
  struct LiveOut {
    const Tensor* result;
    int readers;  ///< The steps outside the chain that read it, and one more for a graph's output.
  };

  void add_input(const Tensor& input) {
    const auto is_input = [&](const Tensor* other) { return is_same_operand(input, *other); };
    if (std::ranges::none_of(inputs, is_input)) inputs.push_back(&input);
  }

  /// Neither chain may read a result of the other.
  void append(const Chain& other) {
    steps.append(other.steps);
    live_out.append(other.live_out);
    for (const Tensor* input : other.inputs) add_input(*input);
  }

  void append(const Step& step, int position, const Usage& usage) {
    steps.push_back(position);
    for (const Tensor& input : step.in) {
      const auto gives_input = [&](const LiveOut& each) {
        return buffer_of(*each.result) == buffer_of(input);
      };
      if (input.defined() && std::ranges::none_of(live_out, gives_input)) add_input(input);
    }
    for (LiveOut* each = live_out.begin(); each != live_out.end();) {
      const bool is_read =
          std::ranges::find(step.in, buffer_of(*each->result), buffer_of) != step.in.end();
      each = is_read && --each->readers == 0 ? live_out.erase(each) : each + 1;
    }
    const Buffer result = buffer_of(step.out[0]);
    const int readers = usage.users(result) + (usage.is_output(result) ? 1 : 0);
    if (readers > 0) live_out.push_back({step.out.data(), readers});
  }

  bool fits() const {
    return steps.size() <= most_steps && inputs.size() + live_out.size() <= most_tensors;
  }

  SmallVector<int, 16> steps;            ///< Their positions in the graph.
  SmallVector<const Tensor*, 8> inputs;  ///< The distinct operands that it does not compute.
  SmallVector<LiveOut, 4> live_out;
};

/// A chain is named by the position of its last step.
class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : usage_(graph), traced_(graph.steps), chain_of_(traced_.size(), none) {}

  std::vector<Step> fuse() {
    steps_.reserve(traced_.size());
    for (int position = 0; position < std::ssize(traced_); ++position) {
      const Step& step = traced_[position];
      formula_of(step) && step.out.size() == 1 ? defer(position) : add_unfused(position);
    }
    for (const auto& [name, chain] : deferred_) emit(chain);
    return std::move(steps_);
  }

 private:
  using StepPositions = SmallVector<int, 4>;

  static constexpr int none = -1;

  /// The deferred chains that have any of these steps, from the oldest to the newest.
  StepPositions chains_with(const StepPositions& positions) const {
    StepPositions names;
    for (const int position : positions) {
      if (position != none && chain_of_[position] != none) names.push_back(chain_of_[position]);
    }
    std::ranges::sort(names);
    names.resize(std::unique(names.begin(), names.end()) - names.begin());
    return names;
  }

  StepPositions chains_feeding(const Step& step) const {
    StepPositions sources;
    for (const Tensor& input : step.in) sources.push_back(usage_.source(buffer_of(input)));
    return chains_with(sources);
  }

  bool can_join(int name, const Step& step) const {
    return std::ranges::all_of(step.in, [&](const Tensor& input) {
      const int position = usage_.source(buffer_of(input));
      if (position == none || chain_of_[position] != name) return true;
      const Step& source = traced_[position];
      return is_same_operand(source.out[0], input) && input.shape() == step.out[0].shape() &&
             may_skip_narrowing(source, step);
    });
  }

  void defer(int position) {
    const Step& step = traced_[position];
    Chain joined;
    const auto has_room_for = [&](const Chain& chain) {
      Chain larger = joined;
      larger.append(chain);
      larger.append(step, position, usage_);
      return larger.fits();
    };
    for (const int name : chains_feeding(step)) {
      const auto entry = deferred_.extract(name);
      const Chain& chain = entry.mapped();
      can_join(name, step) && has_room_for(chain) ? joined.append(chain) : emit(chain);
    }
    joined.append(step, position, usage_);
    for (const int each : joined.steps) chain_of_[each] = position;
    deferred_.emplace_hint(deferred_.end(), position, std::move(joined));

    for (const Tensor& input : step.in) {
      if (!input.defined()) continue;
      const Buffer region = alias_set_of(input);
      if (!region || usage_.is_written(region)) readers_[region].push_back(position);
    }
  }

  void add_unfused(int position) {
    const auto release = [&](const StepPositions& names) {
      for (const int name : names) emit(deferred_.extract(name).mapped());
    };
    Step& step = traced_[position];
    release(chains_feeding(step));
    for (const Tensor& target : step.written()) {
      release(chains_with(std::exchange(readers_[alias_set_of(target)], {})));
    }
    steps_.push_back(std::move(step));
  }

  void emit(const Chain& chain) {
    for (const int position : chain.steps) chain_of_[position] = none;
    if (chain.steps.size() == 1) return steps_.push_back(std::move(traced_[chain.steps[0]]));
    FormulaWriter writer;
    for (const int position : chain.steps) writer.add(traced_[position]);
    Tensors results;
    for (const Chain::LiveOut& each : chain.live_out) results.push_back(*each.result);
    if (!results.empty()) steps_.push_back(writer.finish(results));
  }

  const Usage usage_;
  std::vector<Step>& traced_;
  std::map<int, Chain> deferred_;  // None reads a result of another.
  std::vector<int> chain_of_;      // For each traced step, while it is deferred.
  /// For each alias set that may be written, the elementwise steps that read its current values.
  BufferMap<StepPositions> readers_;
  std::vector<Step> steps_;
};

}  // namespace

void fuse_maps(Graph& graph) { graph.steps = Fuser(graph).fuse(); }

}  // namespace weft::plan
