#include "plan/passes/matcher.h"

#include <algorithm>

#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {
namespace {

constexpr std::size_t most_pattern_steps = 24;

}  // namespace

Matcher::Matcher(Graph& graph) : graph_(graph), usage_(graph) {
  formulas_.reserve(graph.steps.size());
  for (const Step& each : graph.steps) {
    has_writes_ = has_writes_ || !each.op->traits().writes.empty();
    formulas_.push_back(each.out.size() == 1 ? formula_in_any_layout(each) : std::nullopt);
  }
}

const tile::Function* Matcher::function_of(int position) const {
  const std::optional<Formula>& formula = formulas_[position];
  return formula ? &formula->function() : nullptr;
}

Term Matcher::term_of(const Tensor& operand) const {
  const int source = producer_of(operand);
  const tile::Function* function = source < 0 ? nullptr : function_of(source);
  Term term;
  // A conversion's formula is a bare parameter, and is not looked through.
  if (function && is_same_operand(step(source).out[0], operand) &&
      function->results[0] >= function->parameter_count) {
    term = term_in(source, function->results[0]);
  }
  term.tensor = operand;
  return term;
}

Term Matcher::term_in(int position, tile::ValueId value) const {
  const std::optional<Formula>& formula = formulas_[position];
  if (!formula) return {};
  const tile::Instruction& instruction = formula->function().body[value];
  if (instruction.opcode == tile::Opcode::constant)
    return {.number = instruction.immediate.to_double()};
  if (instruction.opcode != tile::Opcode::parameter)
    return {.opcode = instruction.opcode, .step = position, .value = value};
  const Tensor& input = step(position).in[value];
  return input.defined() ? term_of(input) : Term{.number = formula->numbers()[value].to_double()};
}

Term Matcher::operand_of(const Term& term, int index) const {
  return term_in(term.step, function_of(term.step)->body[term.value].operands[index]);
}

std::optional<std::pair<Term, double>> Matcher::split_number(const Term& term,
                                                             tile::Opcode opcode) const {
  const bool divides = opcode == tile::Opcode::mul && term.opcode == tile::Opcode::div;
  if (term.opcode != opcode && !divides) return {};
  const Term left = operand_of(term, 0);
  const Term right = operand_of(term, 1);
  if (right.number) return std::pair(left, divides ? 1 / *right.number : *right.number);
  if (left.number && !divides) return std::pair(right, *left.number);
  return {};
}

int Matcher::producer_of(const Tensor& operand) const {
  const int source = usage_.source(buffer_of(operand));
  if (source < 0 || usage_.is_written(buffer_of(operand))) return -1;
  return step(source).out.size() == 1 && step(source).is_pure() ? source : -1;
}

int Matcher::only_reader_of(int position) const {
  const Buffer result = buffer_of(step(position).out[0]);
  if (usage_.users(result) != 1 || !usage_.is_private(result)) return -1;
  const Step& reader = step(usage_.last_use(result));
  return reader.out.size() == 1 && reader.is_pure() ? usage_.last_use(result) : -1;
}

std::vector<int> Matcher::steps_between(const Tensors& leaves, int root) const {
  std::vector<int> positions = {root};
  BufferMap<int> readers;
  for (std::size_t next = 0; next < positions.size(); ++next) {  // NOLINT(modernize-loop-convert)
    Buffers read;
    for (const Tensor& input : step(positions[next]).in) {
      const Buffer buffer = buffer_of(input);
      if (!buffer || !read.insert(buffer) || std::ranges::count(leaves, buffer, buffer_of) > 0)
        continue;
      if (producer_of(input) < 0 || usage_.is_output(buffer)) return {};
      if (readers[buffer]++ == 0) positions.push_back(producer_of(input));
    }
    if (positions.size() > most_pattern_steps) return {};
  }
  for (const auto& [buffer, count] : readers) {
    if (usage_.users(buffer) != count) return {};
  }
  std::ranges::sort(positions);
  return positions;
}

bool Matcher::replace(int root, const Tensors& leaves, const std::function<Tensors()>& compute) {
  const auto may_change = [&](const Tensor& leaf) {
    return leaf.defined() &&
           (usage_.is_written(buffer_of(leaf)) || (has_writes_ && !alias_set_of(leaf)));
  };
  if (replacements_.contains(root) || std::ranges::any_of(leaves, may_change)) return false;
  const std::vector<int> positions = steps_between(leaves, root);
  if (positions.empty()) return false;
  Step whole = step(root);
  Fragment fragment = trace_fragment(leaves, whole.caller, compute);
  if (fragment.results.empty()) return false;
  whole.parts.clear();
  for (const int position : positions)
    whole.parts.insert(whole.parts.end(), step(position).parts.begin(), step(position).parts.end());
  std::vector<Step>& steps = replacements_[root] =
      replacement_steps(whole, std::move(fragment), whole.out);
  for (Step& each : steps) each.recomputation = whole.recomputation;
  return true;
}

void Matcher::finish() {
  if (replacements_.empty()) return;
  splice_steps(graph_, replacements_);
  drop_dead_steps(graph_);
}

}  // namespace weft::plan
