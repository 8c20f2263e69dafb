// What the passes that recognize patterns share. They look at elementwise steps through their
// formulas, so it does not matter how an expression was split into ops: `x * x` is `square(x)`.

#pragma once

#include <functional>
#include <map>

#include "plan/graph.h"
#include "tile/ir.h"

namespace weft::plan {

/// A node of an expression that may span several elementwise steps.
struct Term {
  /// Set if it is an operand of a step, and not a value inside a formula.
  Tensor tensor = {};
  std::optional<double> number = {};
  /// `parameter` for a number, and for a tensor that is not the result of an elementwise step.
  tile::Opcode opcode = tile::Opcode::parameter;
  int step = -1;
  tile::ValueId value = 0;  ///< In that step's formula.

  bool is(const Tensor& other) const { return is_same_operand(tensor, other); }
};

class Matcher {
 public:
  explicit Matcher(Graph& graph);

  int size() const { return static_cast<int>(graph_.steps.size()); }
  const Step& step(int position) const { return graph_.steps[position]; }
  /// Null if the step is not elementwise.
  const tile::Function* function_of(int position) const;

  Term term_of(const Tensor& operand) const;
  Term operand_of(const Term& term, int index) const;
  /// If `term` is an `opcode` of two operands, and one is a number, the other and that number. A
  /// division by a number counts as a `mul`.
  std::optional<std::pair<Term, double>> split_number(const Term& term, tile::Opcode opcode) const;

  /// The position of the pure step whose only result is the buffer of `operand`, if that is never
  /// written. Otherwise -1.
  int producer_of(const Tensor& operand) const;
  /// The position of the only step that reads this step's result, if that one is pure and has one
  /// result. Otherwise -1.
  int only_reader_of(int position) const;

  /// Replaces the step at `root` by the trace of `compute`, which takes the operands `leaves`. It
  /// declines if a leaf may be written, if a result between the leaves and the root is needed
  /// elsewhere, or if `compute` gives nothing.
  bool replace(int root, const Tensors& leaves, const std::function<Tensors()>& compute);
  /// Puts the replacements into the graph.
  void finish();

 private:
  Term term_in(int position, tile::ValueId value) const;
  /// In rising order. Empty if they are too many, or if one is needed elsewhere.
  std::vector<int> steps_between(const Tensors& leaves, int root) const;

  Graph& graph_;
  const Usage usage_;
  bool has_writes_ = false;
  std::vector<std::optional<Formula>> formulas_;
  std::map<int, std::vector<Step>> replacements_;
};

// Each of these looks for a pattern around the step at `position`, and replaces it.

/// A layer norm or an RMS norm, from the mean of its squares.
void match_norm(Matcher& matcher, int position);
/// GELU, from its `erf` or `tanh`.
void match_gelu(Matcher& matcher, int position);
/// Attention, from its softmax.
void match_attention(Matcher& matcher, int position);

}  // namespace weft::plan
