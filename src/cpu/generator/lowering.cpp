// Builds a stage for each pass. Its step is lowered several times: whole, partial, and once for
// each copy in the unrolled loop. The copies' nodes alternate, so that one's latency hides behind
// the others' work even where the step is too long for out-of-order execution to overlap them.
//
// A shortcut loop gives the same bits with less work, until it meets an element for which it
// cannot:
//
//   a select with one costly side   takes the other side
//   a row's minimum or maximum      looks for NaN once for all copies
//   a division by an invariant      multiplies by the reciprocal, if the step has little else to do

#include "cpu/generator/lowering.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "cpu/generator/builder.h"
#include "cpu/generator/passes.h"
#include "cpu/generator/values.h"

namespace weft::cpu::generator {
namespace {

using tile::Opcode;
using tile::ValueId;

/// An unrolled loop should fit the processor's cache of decoded instructions.
constexpr std::int64_t most_unrolled_nodes = 2000;

/// In a longer step, the divider works beside the other arithmetic and costs nothing.
constexpr std::int64_t most_nodes_bound_by_division = 8;

/// A longer step has longer chains to hide. More copies than the registers hold still pay, since
/// spills run beside the arithmetic.
int copies_for(std::int64_t nodes) {
  int copies = nodes < 16 ? 4 : 8;
  while (copies > 1 && copies * nodes > most_unrolled_nodes) copies /= 2;
  return copies;
}

Scalar neutral_element(Opcode combiner, DType type) {
  if (combiner == Opcode::add) return 0;
  const bool is_max = combiner == Opcode::max;
  if (is_floating_point(type)) return is_max ? -HUGE_VAL : HUGE_VAL;
  const std::int64_t highest = type == DType::i32 ? std::numeric_limits<std::int32_t>::max()
                                                  : std::numeric_limits<std::int64_t>::max();
  return is_max ? -highest - 1 : highest;
}

class Lowering {
 public:
  Lowering(const tile::Function& function, std::span<const StreamForm> forms,
           VectorProgram& program)
      : function_(function),
        forms_(forms),
        passes_(function, forms),
        program_(program),
        builder_(program),
        values_(function.body.size()) {}

  void run() {
    program_.failures = function_.failures;
    program_.kept_rows = passes_.kept_rows;
    program_.stream_count = static_cast<int>(forms_.size()) + passes_.kept_rows;
    program_.spare_result = spare_result();
    program_.stages.emplace_back();
    for (pass_ = 0; pass_ < std::ssize(passes_.passes); ++pass_) {
      for_accumulators([&](const tile::Instruction& reduction, ValueId /*id*/, int first) {
        set_accumulator(
            first,
            constant_value(reduction.type, neutral_element(reduction.combiner, reduction.type)),
            true);
      });
      add_loop();
      program_.stages.emplace_back();
      for_accumulators([&](const tile::Instruction& reduction, ValueId id, int first) {
        values_[id] = across_lanes(reduction.combiner, accumulator(first, reduction.type, true));
      });
    }
    store_results(true, 0, no_node);
    builder_.remove_dead_code();
  }

 private:
  /// One step's operand of each reduction.
  using Terms = std::vector<Value>;

  enum class Shortcut : std::uint8_t { none, cheap_sides, arithmetic };

  /// One copy's division in a shortcut.
  struct Quotient {
    Value dividend;
    Value divisor;
    Value result;
  };

  const Pass& pass() const { return passes_.passes[pass_]; }

  int spare_result() const {
    if (passes_.kept_rows == 0) return -1;
    const auto kept = std::ranges::find(passes_.kept_row, 0) - passes_.kept_row.begin();
    const auto results = forms_.subspan(function_.parameter_count);
    const auto found = std::ranges::find(results, StreamForm{function_.body[kept].type});
    return found == results.end() ? -1 : static_cast<int>(&*found - forms_.data());
  }

  template <class Visit>
  void for_accumulators(const Visit& visit) {
    int first = 0;
    for (const ValueId id : pass().reductions) {
      visit(function_.body[id], id, first);
      first += Value{function_.type_of(id)}.part_count();
    }
    program_.accumulators = std::max(program_.accumulators, first);
  }

  NodeId place(const Node& node, bool is_outside_loop) {
    return is_outside_loop ? builder_.add_before_loop(node) : builder_.add(node);
  }

  Value accumulator(int first, DType type, bool is_outside_loop) {
    Value value = {type};
    for (int part = 0; part < value.part_count(); ++part) {
      value.parts[part] =
          place({.op = Op::accumulator, .immediate = first + part}, is_outside_loop);
    }
    return value;
  }

  void set_accumulator(int first, const Value& value, bool is_outside_loop) {
    for (int part = 0; part < value.part_count(); ++part) {
      place({Op::set_accumulator, 4, {value.parts[part], no_node, no_node}, first + part},
            is_outside_loop);
    }
  }

  void add_loop() {
    Stage& stage = program_.stages.back();
    accumulate({step(0, no_node)});
    stage.single = builder_.take_step();
    if (stage.single.empty()) return;

    std::array<std::uint32_t, 16> counting;
    std::iota(counting.begin(), counting.end(), 0);
    const Value lane = {DType::i32, {builder_.table(counting), no_node}};
    const Value remaining = {DType::i32, {builder_.add({Op::remaining}), no_node}};
    accumulate({step(0, compute(Opcode::lt, std::array{lane, remaining}).parts[0])});
    stage.partial = builder_.take_step();

    stage.copies = copies_for(std::ssize(stage.single));
    if (stage.copies == 1) return;
    stage.unrolled = unrolled(stage.copies);

    shortcut_ = choose_shortcut(stage);
    if (shortcut_ == Shortcut::none) return;
    const Sequence nodes = unrolled(stage.copies);
    shortcut_ = Shortcut::none;
    // The writes come last, since a step that is left must have changed nothing.
    const auto writes = [&](NodeId id) {
      return program_.nodes[id].op == Op::store || program_.nodes[id].op == Op::set_accumulator;
    };
    std::ranges::remove_copy_if(nodes, std::back_inserter(stage.shortcut), writes);
    std::ranges::copy_if(nodes, std::back_inserter(stage.shortcut), writes);
  }

  /// It takes one kind, since the element that ends one would end the other too.
  Shortcut choose_shortcut(const Stage& stage) const {
    // A check on an assumed value might be moved out of the loop, and so before its assumption.
    if (!function_.failures.empty()) return Shortcut::none;
    const auto has_cheap_side = [&](ValueId id) { return cheap_side(function_.body[id]) > 0; };
    if (std::ranges::any_of(pass().values, has_cheap_side)) return Shortcut::cheap_sides;
    const auto divides = [&](ValueId id) {
      return passes_.first_pass[id] == pass_ && divides_by_invariant(function_.body[id]);
    };
    const auto finds_extreme = [&](ValueId id) { return is_float_extreme(function_.body[id]); };
    const bool pays = std::ssize(stage.single) <= most_nodes_bound_by_division &&
                      (std::ranges::any_of(pass().values, divides) ||
                       std::ranges::any_of(pass().reductions, finds_extreme));
    return pays ? Shortcut::arithmetic : Shortcut::none;
  }

  static bool is_float_extreme(const tile::Instruction& reduction) {
    return reduction.type == DType::f32 &&
           (reduction.combiner == Opcode::min || reduction.combiner == Opcode::max);
  }

  /// Its operands must have been lowered.
  bool divides_by_invariant(const tile::Instruction& instruction) const {
    const auto is_invariant = [&](int operand) {
      return builder_.is_invariant(values_[instruction.operands[operand]].parts[0]);
    };
    return instruction.opcode == Opcode::div && instruction.type == DType::f32 &&
           !is_invariant(0) && is_invariant(1);
  }

  void leave_if(NodeId mask) { builder_.add({Op::leave_if, 4, {mask, no_node, no_node}}); }

  /// Leaves the shortcut if one of these values is NaN. A comparison sees two at once.
  void leave_if_nan(const std::vector<Value>& values) {
    std::vector<Value> masks;
    for (std::size_t i = 0; i < values.size(); i += 2) {
      const Node unordered = {Op::float_compare,
                              4,
                              {values[i].parts[0], values.at(i + 1).parts[0], no_node},
                              static_cast<int>(Predicate::unordered),
                              true};
      masks.push_back({DType::boolean, {builder_.add(unordered), no_node}});
    }
    const auto either = [](const Value& a, const Value& b) {
      return compute(Opcode::bit_or, std::array{a, b});
    };
    leave_if(pairwise(std::move(masks), either).parts[0]);
  }

  void leave_if_inexact(const std::vector<Quotient>& copies) {
    std::vector<Value> results;
    std::vector<Value> sizes;
    for (const Quotient& copy : copies) {
      results.push_back(copy.result);
      sizes.push_back(compute(Opcode::abs, std::array{copy.dividend}));
    }
    leave_if_nan(results);
    const Value least = pairwise(std::move(sizes), [](const Value& a, const Value& b) {
      return bounded(Opcode::min, a, b);
    });
    const Value bound = least_exact_dividend(copies[0].divisor);
    leave_if(compute(Opcode::lt, std::array{least, bound}).parts[0]);
  }

  /// Combines a power of two of values as a tree, so that few steps wait for each other.
  template <class Combine>
  static Value pairwise(std::vector<Value> values, const Combine& combine) {
    for (std::size_t half = values.size() / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) values[i] = combine(values[i], values[i + half]);
    }
    return values[0];
  }

  Sequence unrolled(int count) {
    std::vector<Terms> terms;
    std::vector<Sequence> copies;
    for (int copy = 0; copy < count; ++copy) {
      terms.push_back(step(copy * program_.machine.lanes, no_node));
      copies.push_back(builder_.take_step());
    }
    Sequence merged;
    alternate(copies, merged);
    for (const auto& entry : std::exchange(quotients_, {})) leave_if_inexact(entry.second);
    accumulate(terms);
    for (const NodeId id : builder_.take_step()) merged.push_back(id);
    return merged;
  }

  /// For a `select` whose only costly operand is one of its sides, the position of the other side.
  /// Otherwise 0.
  int cheap_side(const tile::Instruction& instruction) const {
    const auto is_costly = [&](int at) { return passes_.is_costly[instruction.operands[at]]; };
    if (instruction.opcode != Opcode::select || is_costly(0) || is_costly(1) == is_costly(2)) {
      return 0;
    }
    return is_costly(1) ? 2 : 1;
  }

  /// Each copy starts a few nodes after the one before. That mixes the kinds of instructions, so
  /// that all of a core's units have work, and fewer values are alive at once.
  void alternate(const std::vector<Sequence>& copies, Sequence& merged) const {
    const std::int64_t lag = program_.machine.vector_registers > 16 ? 2 : 4;
    for (std::int64_t turn = 0; turn < std::ssize(copies[0]) + lag * std::ssize(copies); ++turn) {
      for (std::int64_t at = turn; const Sequence& copy : copies) {
        if (at >= 0 && at < std::ssize(copy)) merged.push_back(copy[at]);
        at -= lag;
      }
    }
  }

  Terms step(int offset, NodeId valid) {
    const auto kept = [&](ValueId id) {
      return Position{static_cast<int>(forms_.size()) + passes_.kept_row[id],
                      {function_.type_of(id)},
                      offset,
                      valid};
    };
    // A parameter is loaded at its first use, so that it takes no register before.
    std::vector<bool> is_loaded(function_.parameter_count);
    const auto load_if_parameter = [&](ValueId id) {
      if (id >= function_.parameter_count || is_loaded[id]) return;
      is_loaded[id] = true;
      values_[id] = load(function_.type_of(id), {id, forms_[id], offset, valid});
    };
    for (const ValueId id : pass().values) {
      const tile::Instruction& instruction = function_.body[id];
      if (instruction.opcode == Opcode::parameter || instruction.opcode == Opcode::reduce) continue;
      const bool is_kept = passes_.kept_row[id] >= 0;
      if (is_kept && passes_.first_pass[id] < pass_) {
        values_[id] = load(instruction.type, kept(id));
        continue;
      }
      for (const ValueId operand : instruction.operands) load_if_parameter(operand);
      values_[id] = evaluate(instruction, valid);
      if (is_kept) store(values_[id], kept(id));
    }
    // All loads come before the stores, since a result may be a parameter's memory.
    for (const ValueId id : pass().values) load_if_parameter(id);
    if (pass_ + 1 == std::ssize(passes_.passes)) store_results(false, offset, valid);

    Terms terms;
    for (const ValueId id : pass().reductions) {
      const tile::Instruction& reduction = function_.body[id];
      Value& term = terms.emplace_back(values_[reduction.operands[0]]);
      if (valid == no_node) continue;
      const Value neutral =
          constant_value(term.type, neutral_element(reduction.combiner, term.type));
      term = compute(Opcode::select, std::array{Value{DType::boolean, {valid}}, term, neutral});
    }
    return terms;
  }

  Value evaluate(const tile::Instruction& instruction, NodeId valid) {
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::constant) return constant_value(instruction.type, instruction.immediate);
    SmallVector<Value, 3> operands;
    for (const ValueId operand : instruction.operands) operands.push_back(values_[operand]);
    if (const int side = cheap_side(instruction); shortcut_ == Shortcut::cheap_sides && side > 0) {
      const Value needs_other =
          side == 1 ? compute(Opcode::bit_not, std::array{operands[0]}) : operands[0];
      leave_if(needs_other.parts[0]);
      return operands[side];
    }
    if (shortcut_ == Shortcut::arithmetic && divides_by_invariant(instruction)) {
      const Value result = quotient_by_reciprocal(operands[0], operands[1]);
      quotients_[&instruction].push_back({operands[0], operands[1], result});
      return result;
    }
    if (opcode == Opcode::cast) return cast(operands[0], instruction.type);
    if (opcode == Opcode::bit_cast) return {instruction.type, operands[0].parts};
    if (opcode == Opcode::check) {
      const Value exists = valid == no_node || builder_.is_invariant(operands[0].parts[0])
                               ? constant_value(DType::boolean, true)
                               : Value{DType::boolean, {valid}};
      const NodeId fails = builder_.add({.op = Op::and_not,
                                         .in = {operands[0].parts[0], exists.parts[0], no_node},
                                         .is_mask = true});
      builder_.add({Op::fail_if, 4, {fails, no_node, no_node}, instruction.immediate.to_integer()});
      return operands[0];
    }
    const tile::Instruction& last = function_.body[instruction.operands.back()];
    if ((opcode == Opcode::min || opcode == Opcode::max) && is_floating_point(instruction.type) &&
        last.opcode == Opcode::constant && !std::isnan(last.immediate.to_double())) {
      return bounded(opcode, operands[0], operands[1]);
    }
    return compute(opcode, {operands.data(), operands.size()});
  }

  void store_results(bool uniform_ones, int offset, NodeId valid) {
    for (int stream = function_.parameter_count; const ValueId id : function_.results) {
      if (forms_[stream].is_uniform == uniform_ones) {
        store(values_[id], {stream, forms_[stream], offset, valid});
      }
      ++stream;
    }
  }

  /// The copies' terms are combined first, so each step waits for the one before only once.
  void accumulate(const std::vector<Terms>& copies) {
    std::size_t number = 0;
    for_accumulators([&](const tile::Instruction& reduction, ValueId /*id*/, int first) {
      std::vector<Value> terms;
      terms.reserve(copies.size());
      for (const Terms& copy : copies) terms.push_back(copy[number]);
      ++number;
      const bool has_no_nan = shortcut_ == Shortcut::arithmetic && is_float_extreme(reduction);
      if (has_no_nan) leave_if_nan(terms);
      const auto combined = [&](const Value& a, const Value& b) {
        return has_no_nan ? bounded(reduction.combiner, a, b)
                          : compute(reduction.combiner, std::array{a, b});
      };
      const Value term = pairwise(std::move(terms), combined);
      set_accumulator(first, combined(accumulator(first, reduction.type, false), term), false);
    });
  }

  const tile::Function& function_;
  std::span<const StreamForm> forms_;
  const Passes passes_;
  VectorProgram& program_;
  Builder builder_;
  std::vector<Value> values_;  // In the step that is being lowered.
  int pass_ = 0;
  Shortcut shortcut_ = Shortcut::none;  // Of the loop that is being lowered.
  std::map<const tile::Instruction*, std::vector<Quotient>> quotients_;
};

}  // namespace

VectorProgram lower(const tile::Function& function, std::span<const StreamForm> forms,
                    const Machine& machine) {
  VectorProgram program = {machine};
  Lowering(function, forms, program).run();
  return program;
}

}  // namespace weft::cpu::generator
