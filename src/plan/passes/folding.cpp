// Constant folding: finding the work that is the same in every call, and doing it once.

#include <algorithm>
#include <set>

#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

/// A step is folded only if its results are at most this many times as large as its inputs plus
/// `negligible_bytes`. A larger result, such as an outer product, is not worth its memory.
constexpr std::int64_t most_growth = 4;
constexpr std::int64_t negligible_bytes = 1 << 20;
/// The most steps that may lead to one constant, which stores them all and reruns them to refresh.
constexpr int longest_recipe = 64;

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

/// The steps that `buffer` depends on, in order.
std::vector<Step> recipe_for(Buffer buffer, const std::vector<Step>& steps,
                             const std::unordered_map<Buffer, std::size_t>& origins) {
  std::set<std::size_t> positions;
  std::vector<Buffer> waiting = {buffer};
  while (!waiting.empty()) {
    const auto origin = origins.find(waiting.back());
    waiting.pop_back();
    if (origin == origins.end() || !positions.insert(origin->second).second) continue;
    for (const Tensor& input : steps[origin->second].in) waiting.push_back(buffer_of(input));
  }
  std::vector<Step> recipe;
  recipe.reserve(positions.size());
  for (const std::size_t position : positions) recipe.push_back(steps[position]);
  return recipe;
}

}  // namespace

Buffers find_constants(const Graph& graph) {
  const Usage usage(graph);
  const auto is_private = [&](const Tensor& tensor) { return usage.is_private(buffer_of(tensor)); };
  Buffers constants;
  std::unordered_map<Buffer, std::set<const Step*>> recipes;
  for (const Step& step : graph.steps) {
    std::set<const Step*> recipe = {&step};
    for (const Tensor& input : step.in) {
      const Buffer buffer = buffer_of(input);
      if (const auto found = recipes.find(buffer); found != recipes.end()) {
        recipe.insert(found->second.begin(), found->second.end());
      }
      if (buffer && buffer->data && !buffer->exposed && !usage.is_written(buffer) &&
          !graph.changing.contains(buffer)) {
        constants.insert(buffer);
      }
    }
    if (step.is_pure() && std::ssize(recipe) <= longest_recipe && are_among(step.in, constants) &&
        std::ranges::all_of(step.out, is_private) &&
        bytes_of(step.out) / most_growth <= bytes_of(step.in) + negligible_bytes) {
      for (const Tensor& output : step.out) {
        constants.insert(buffer_of(output));
        recipes[buffer_of(output)] = recipe;
      }
    }
  }
  return constants;
}

std::vector<std::shared_ptr<Constant>> fold_constants(Graph& graph) {
  const Buffers constants = find_constants(graph);
  std::vector<Step> folded;
  std::unordered_map<Buffer, std::size_t> origins;
  for (Step& step : graph.steps) {
    if (step.out.empty() || !are_among(step.out, constants)) continue;
    for (const Tensor& output : step.out) origins[buffer_of(output)] = folded.size();
    folded.push_back(std::exchange(step, {}));
  }
  erase_deleted_steps(graph);

  std::vector<std::shared_ptr<Constant>> kept;
  std::unordered_map<Buffer, std::shared_ptr<Constant>> made;
  for (Step& step : graph.steps) {
    for (Tensor& input : step.in) {
      const Buffer buffer = buffer_of(input);
      const auto origin = origins.find(buffer);
      if (origin == origins.end()) continue;
      std::shared_ptr<Constant>& constant = made[buffer];
      if (!constant) {
        const Tensor& whole = *std::ranges::find(folded[origin->second].out, buffer, buffer_of);
        constant = Constant::shared(recipe_for(buffer, folded, origins), whole);
        if (std::ranges::find(kept, constant) == kept.end()) kept.push_back(constant);
      }
      input = tensor_on(constant->storage(), input.spec());
    }
  }
  return kept;
}

}  // namespace weft::plan
