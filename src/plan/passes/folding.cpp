// Constant folding: finding the work that is the same in every call, and doing it once.

#include <algorithm>

#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

/// A step is folded only if its results are at most this many times as large as its inputs plus
/// `negligible_bytes`. A larger result, such as an outer product, is not worth its memory.
constexpr std::int64_t most_growth = 4;
constexpr std::int64_t negligible_bytes = 1 << 20;
/// The most steps that may lead to one constant, which stores them all and reruns them to refresh.
constexpr std::size_t longest_recipe = 64;
/// The most constants that each recompute one intermediate result. If more depend on it, it is kept
/// as a constant of its own, since their work could otherwise be quadratic.
constexpr std::size_t most_recomputations = 16;

/// A set of steps or of buffers, in rising order.
using Addresses = SmallVector<const void*, 4>;

/// Adds `more` to `set`, unless that has more than `limit` members already.
void unite(Addresses& set, const Addresses& more, std::size_t limit) {
  if (set.size() > limit) return;
  set.append(more);
  std::ranges::sort(set);
  set.resize(std::unique(set.begin(), set.end()) - set.begin());
}

std::int64_t bytes_of(const Tensors& operands) {
  std::int64_t sum = 0;
  for (const Tensor& operand : operands) sum += operand.defined() ? buffer_of(operand)->bytes : 0;
  return sum;
}

bool are_among(const Tensors& operands, const Buffers& buffers) {
  return std::ranges::all_of(operands, [&](const Tensor& operand) {
    return !operand.defined() || buffers.contains(buffer_of(operand));
  });
}

/// The intermediate results of the `folded` steps that too many constants would recompute. `read`
/// are the results that the other steps read.
Buffers find_shared_results(const std::vector<Step>& folded, const Buffers& read) {
  Buffers shared;
  BufferMap<Addresses> dependents;  // The constants that would recompute each buffer.
  for (auto step = folded.rbegin(); step != folded.rend(); ++step) {
    Addresses constants;
    for (const Tensor& output : step->out) {
      const Buffer buffer = buffer_of(output);
      const Addresses* later = dependents.find(buffer);
      const bool is_shared = later && later->size() > most_recomputations;
      if (is_shared) shared.insert(buffer);
      if (later && !is_shared) unite(constants, *later, most_recomputations);
      if (is_shared || read.contains(buffer)) unite(constants, {buffer}, most_recomputations);
    }
    for (const Tensor& input : step->in) {
      if (!input.defined() || has_data(input)) continue;
      unite(dependents[buffer_of(input)], constants, most_recomputations);
    }
  }
  return shared;
}

/// Turns the results of folded steps into `Constant`s.
class ConstantMaker {
 public:
  explicit ConstantMaker(const std::vector<Step>& folded) : folded_(folded) {
    for (std::size_t i = 0; i < folded.size(); ++i) {
      for (const Tensor& output : folded[i].out) results_[buffer_of(output)] = {i, output, nullptr};
    }
  }

  bool is_folded(Buffer buffer) const { return results_.contains(buffer); }

  /// Makes the step read the storage of a constant in place of each of `buffers`.
  void redirect(Step& step, const Buffers& buffers) {
    for (Tensor& input : step.in) {
      if (!buffers.contains(buffer_of(input))) continue;
      Result& result = results_[buffer_of(input)];
      if (!result.constant) {
        result.constant = Constant::shared(recipe_for(result.step), result.whole);
        if (listed_.insert(result.constant.get())) constants_.push_back(result.constant);
      }
      input = tensor_on(result.constant->storage(), input.spec());
    }
  }

  std::vector<std::shared_ptr<Constant>> finish() { return std::move(constants_); }

 private:
  struct Result {
    std::size_t step;
    Tensor whole;
    std::shared_ptr<Constant> constant;
  };

  /// The step at `last` and those that it depends on, in order.
  std::vector<Step> recipe_for(std::size_t last) const {
    SmallVector<std::size_t, 8> positions = {last};
    for (std::size_t next = 0; next < positions.size(); ++next) {  // NOLINT(modernize-loop-convert)
      for (const Tensor& input : folded_[positions[next]].in) {
        const Result* result = results_.find(buffer_of(input));
        if (result && std::ranges::count(positions, result->step) == 0) {
          positions.push_back(result->step);
        }
      }
    }
    std::ranges::sort(positions);
    std::vector<Step> recipe;
    recipe.reserve(positions.size());
    for (const std::size_t position : positions) recipe.push_back(folded_[position]);
    return recipe;
  }

  const std::vector<Step>& folded_;
  BufferMap<Result> results_;
  PointerSet<Constant> listed_;
  std::vector<std::shared_ptr<Constant>> constants_;
};

}  // namespace

Buffers find_constants(const Graph& graph, const Usage& usage) {
  const auto is_private = [&](const Tensor& tensor) { return usage.is_private(buffer_of(tensor)); };
  Buffers constants;
  BufferMap<Addresses> recipes;
  for (const Step& step : graph.steps) {
    for (const Tensor& input : step.in) {
      const Buffer buffer = buffer_of(input);
      if (buffer && buffer->data && !buffer->exposed && !usage.is_written(buffer) &&
          !graph.changing.contains(buffer)) {
        constants.insert(buffer);
      }
    }
    if (!are_among(step.in, constants) || !step.is_pure() ||
        !std::ranges::all_of(step.out, is_private) ||
        bytes_of(step.out) / most_growth > bytes_of(step.in) + negligible_bytes) {
      continue;
    }
    Addresses recipe = {&step};
    for (const Tensor& input : step.in) {
      const Addresses* earlier = recipes.find(buffer_of(input));
      if (earlier) unite(recipe, *earlier, longest_recipe);
    }
    if (recipe.size() > longest_recipe) continue;
    for (const Tensor& output : step.out) {
      constants.insert(buffer_of(output));
      recipes[buffer_of(output)] = recipe;
    }
  }
  return constants;
}

std::vector<std::shared_ptr<Constant>> fold_constants(Graph& graph) {
  const Buffers constants = find_constants(graph, Usage(graph));
  std::vector<Step> folded;
  for (Step& step : graph.steps) {
    if (step.out.empty() || !are_among(step.out, constants)) continue;
    folded.push_back(std::exchange(step, {}));
  }
  erase_deleted_steps(graph);

  ConstantMaker maker(folded);
  Buffers read;
  for (const Step& step : graph.steps) {
    for (const Tensor& input : step.in) {
      if (maker.is_folded(buffer_of(input))) read.insert(buffer_of(input));
    }
  }
  const Buffers shared = find_shared_results(folded, read);
  for (Step& step : folded) maker.redirect(step, shared);
  for (Step& step : graph.steps) maker.redirect(step, read);
  return maker.finish();
}

}  // namespace weft::plan
