#include "templates/evaluator.h"

#include <algorithm>

#include "fail.h"
#include "templates/builtins/lookup.h"
#include "templates/builtins/operators.h"
#include "templates/values/iteration.h"
#include "templates/values/printing.h"

namespace weft::models::jinja {
namespace {

/// Jinja reaches Python's limit of recursion at about this depth.
constexpr std::size_t max_call_depth = 256;

/// What a value of the kind `macro` points to.
struct Closure : Object {
  const Function* function = nullptr;
  // The frame that defined it: its index, and the serial number that tells whether it is still
  // there.
  std::size_t frame = 0;
  std::uint64_t serial = 0;
};

/// One call of a function.
struct Frame {
  const Instruction* next = nullptr;
  Values slots;
  /// For each parameter, whether the caller gave it. An undefined argument counts as given.
  std::vector<bool> is_given;
  /// The index of the frame whose variables it sees.
  std::size_t enclosing = 0;
  std::uint64_t serial = 0;
};

void bind_arguments(const Function& function, const Arguments& arguments, Frame& frame) {
  const std::vector<Value>& names = function.parameters;
  const auto& [positional, keywords] = arguments;
  frame.is_given.resize(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    const Value* given =
        index < positional.size() ? &positional[index] : keywords.find(names[index]);
    frame.is_given[index] = given != nullptr;
    frame.slots[index] = given != nullptr ? *given : Value::undefined(names[index]);
  }

  const std::size_t bound = std::min(positional.size(), names.size());
  if (function.varargs_slot) {
    frame.slots[*function.varargs_slot] =
        Value::sequence(Kind::tuple, positional).slice(bound, positional.size());
  } else if (positional.size() > bound) {
    refuse("the macro takes at most {} arguments", bound);
  }

  if (function.caller_slot)
    frame.slots[*function.caller_slot] = Value::undefined(Value::string("caller"));
  Dict others;
  for (const Dict::Entry& entry : keywords) {
    const auto is_its_name = [&](const Value& name) { return equals(name, entry.key); };
    if (std::any_of(names.data() + bound, names.data() + names.size(), is_its_name)) continue;
    if (function.caller_slot && entry.key.view() == "caller") {
      frame.slots[*function.caller_slot] = entry.value;
    } else if (function.kwargs_slot) {
      others.set(entry.key, entry.value);
    } else {
      refuse("the macro takes no keyword argument '{:.200}'", entry.key.view());
    }
  }
  if (function.kwargs_slot) frame.slots[*function.kwargs_slot] = Value::dict(std::move(others));
}

void add_keyword(Dict& keywords, const Value& name, const Value& value) {
  if (!name.is(Kind::string)) name.refuse_as("a string as a keyword");
  if (keywords.find(name) != nullptr) refuse("the keyword '{:.200}' is given twice", name.view());
  keywords.set(name, value);
}

/// Drawing an item from a generator may run a loop's condition, which uses the same stacks. So no
/// reference into them is held across an operation on values.
class Evaluator {
 public:
  Evaluator(const Program& program, Values globals)
      : program_(program), globals_(std::move(globals)) {}

  Value run() {
    push_frame(program_.functions[0], 0);
    return finish_frame();
  }

  int line() const { return line_; }

 private:
  /// Runs until the newest frame has returned, and gives its result.
  Value finish_frame() {
    for (const std::size_t depth = frames_.size(); frames_.size() >= depth;) {
      const Instruction& instruction = *frames_.back().next++;
      line_ = instruction.line;
      spend(1);
      execute(instruction);
    }
    return pop();
  }

  void execute(const Instruction& instruction) {
    const int a = instruction.a;
    const int b = instruction.b;
    // clang-format off
    switch (instruction.opcode) {
      case Opcode::constant: return stack_.push_back(program_.constants[a]);
      case Opcode::load: return stack_.push_back(variable({a, b}));
      case Opcode::store: return store(a);
      case Opcode::store_attribute: return store_attribute(program_.constants[a]);
      case Opcode::enter_scope: return enter_scope(program_.scopes[a]);
      case Opcode::unpack: return unpack(a);
      case Opcode::pop: return stack_.pop_back();
      case Opcode::make_sequence: return make_sequence(static_cast<Kind>(b), a);
      case Opcode::make_dict: return make_dict(a);
      case Opcode::make_macro: return make_macro(program_.functions[a]);
      case Opcode::attribute: return push(attribute_of(pop(), program_.constants[a]));
      case Opcode::item: return subscript();
      case Opcode::slice: return slice();
      case Opcode::binary: return binary(static_cast<Operator>(b));
      case Opcode::sign: return push(with_sign(pop(), a));
      case Opcode::logical_not: return push(Value::boolean(!pop().is_true()));
      case Opcode::call: return call(program_.call_sites[a]);
      case Opcode::jump: return jump_if(true, a);
      case Opcode::jump_if_false: return jump_if(!pop().is_true(), a);
      case Opcode::short_circuit: return short_circuit(b != 0, a);
      case Opcode::chain: return chain(static_cast<Operator>(b), a);
      case Opcode::jump_if_given: return jump_if(frames_.back().is_given[b], a);
      case Opcode::begin_loop: return begin_loop({}, 0);
      case Opcode::begin_recursive_loop: return begin_loop(pop(), 0);
      case Opcode::next_item: return next_item(a);
      case Opcode::repeat: return repeat(a);
      case Opcode::end_loop: return jump_if(pop().as<Loop>().has_finished_a_pass, a);
      case Opcode::print: return outputs_.back().append(printed(pop()));
      case Opcode::begin_capture: return outputs_.resize(outputs_.size() + 1);
      case Opcode::end_capture: return end_capture();
      case Opcode::leave: return frames_.pop_back();
    }
    // clang-format on
  }

  void push(Value value) { stack_.push_back(std::move(value)); }

  Value pop() {
    Value value = std::move(stack_.back());
    stack_.pop_back();
    return value;
  }

  /// In the order in which they were pushed.
  Values pop_several(std::size_t count) {
    Values values(count);
    while (count > 0) values[--count] = pop();
    return values;
  }

  void jump_if(bool condition, int distance) {
    if (condition) frames_.back().next += distance;
  }

  const Value& variable(Place place) const {
    if (place.hops == Place::global) return globals_[place.slot];
    const Frame* frame = &frames_.back();
    for (; place.hops > 0; --place.hops) frame = &frames_[frame->enclosing];
    return frame->slots[place.slot];
  }

  void store(int slot) { frames_.back().slots[slot] = pop(); }

  void store_attribute(const Value& name) {
    const Value object = pop();
    if (!object.is(Kind::name_space)) object.refuse_as("a namespace to assign to");
    object.as<Namespace>().attributes.set(name, pop());
  }

  void enter_scope(const std::vector<InitialValue>& scope) {
    spend(scope.size());
    for (const auto& [slot, name, source] : scope)
      frames_.back().slots[slot] =
          source ? variable(*source) : Value::undefined(program_.names[name]);
  }

  void unpack(std::size_t count) {
    const Value items = listed(pop());
    if (items.size() != count) refuse("cannot unpack {} values into {}", items.size(), count);
    while (count > 0) push(items[--count]);
  }

  void make_sequence(Kind kind, std::size_t count) {
    push(Value::sequence(kind, pop_several(count)));
  }

  void make_dict(std::size_t count) {
    const Values parts = pop_several(2 * count);
    Dict entries;
    for (std::size_t at = 0; at < parts.size(); at += 2) entries.set(parts[at], parts[at + 1]);
    push(Value::dict(std::move(entries)));
  }

  void make_macro(const Function& function) {
    auto closure = std::make_unique<Closure>();
    closure->function = &function;
    closure->frame = frames_.size() - 1;
    closure->serial = frames_.back().serial;
    push(Value::object(Kind::macro, std::move(closure)));
  }

  void subscript() {
    const Value key = pop();
    push(item_of(pop(), key));
  }

  void slice() {
    const Values parts = pop_several(4);
    push(slice_of(parts[0], parts[1], parts[2], parts[3]));
  }

  void binary(Operator op) {
    const Value right = pop();
    push(operate(op, pop(), right));
  }

  void short_circuit(bool deciding, int distance) {
    const bool is_decided = stack_.back().is_true() == deciding;
    if (!is_decided) stack_.pop_back();
    jump_if(is_decided, distance);
  }

  void chain(Operator op, int distance) {
    const Value right = pop();
    const Value holds = operate(op, pop(), right);
    push(holds.is_true() ? right : holds);
    jump_if(!holds.is_true(), distance);
  }

  Arguments pop_arguments(const CallSite& site) {
    const Values values = pop_several(site.arguments.size());
    Arguments arguments;
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Value& value = values[index];
      switch (site.arguments[index].passing) {
        case CallSite::Passing::positional:
          arguments.positional.push_back(value);
          break;
        case CallSite::Passing::keyword:
          add_keyword(arguments.keywords, site.arguments[index].name, value);
          break;
        case CallSite::Passing::unpacked_list:
          for (const Value& item : listed(value)) arguments.positional.push_back(item);
          break;
        case CallSite::Passing::unpacked_dict:
          for (const auto& [key, item] : value.as_dict())
            add_keyword(arguments.keywords, key, item);
      }
    }
    return arguments;
  }

  void call(const CallSite& site) {
    if (!site.fault.empty()) refuse("{}", site.fault);
    const Arguments arguments = pop_arguments(site);
    const Value subject = pop();
    if (site.builtin != nullptr) return push((*site.builtin)(subject, arguments));
    if (subject.is(Kind::macro))
      return bind_arguments(*subject.as<Closure>().function, arguments, enter(subject));
    if (subject.is(Kind::loop)) return recurse(subject.as<Loop>(), arguments);
    if (!subject.is(Kind::function)) subject.refuse_as("something to call");
    const auto& function = subject.as<BoundBuiltin>();
    push((*function.builtin)(function.self, arguments));
  }

  Frame& push_frame(const Function& function, std::size_t enclosing) {
    if (frames_.size() > max_call_depth) refuse("calls nest more than {} deep", max_call_depth);
    Frame& frame = frames_.emplace_back();
    frame.next = function.code.data();
    frame.slots.resize(function.slot_count, Value::undefined());
    frame.enclosing = enclosing;
    frame.serial = ++frame_count_;
    return frame;
  }

  Frame& enter(const Value& macro) {
    const auto& closure = macro.as<Closure>();
    if (closure.frame >= frames_.size() || frames_[closure.frame].serial != closure.serial)
      refuse("a macro is called after the macro that defined it has returned");
    return push_frame(*closure.function, closure.frame);
  }

  /// `body` is None unless the loop is recursive.
  void begin_loop(const Value& body, std::int64_t depth) {
    const Value condition = pop();
    Value items = pop();
    if (condition.is(Kind::macro))
      items =
          generator(items, [this, condition](const Value& item) { return meets(condition, item); });
    auto loop = std::make_unique<Loop>(std::move(items));
    loop->condition = condition;
    loop->body = body;
    loop->depth = depth;
    push(Value::object(Kind::loop, std::move(loop)));
    if (body.is(Kind::macro)) enter(body);
  }

  void recurse(const Loop& loop, const Arguments& arguments) {
    if (!loop.body.is(Kind::macro)) refuse("only a loop that is marked 'recursive' can be called");
    if (arguments.positional.size() != 1 || arguments.keywords.size() > 0)
      refuse("'loop' takes one argument");
    push(arguments.positional[0]);
    push(loop.condition);
    begin_loop(loop.body, loop.depth + 1);
  }

  bool meets(const Value& condition, const Value& item) {
    const int line = line_;
    push(item);
    enter(condition);
    const bool is_met = finish_frame().is_true();
    line_ = line;
    return is_met;
  }

  void next_item(int distance) {
    const Value loop = stack_.back();
    if (!loop.as<Loop>().advance()) return jump_if(true, distance);
    push(loop);
    push(loop.as<Loop>().current());
  }

  void repeat(int distance) {
    stack_.back().as<Loop>().has_finished_a_pass = true;
    jump_if(true, distance);
  }

  void end_capture() {
    push(Value::string(std::move(outputs_.back())));
    outputs_.pop_back();
  }

  const Program& program_;
  /// By the index of their names.
  const Values globals_;
  Values stack_;
  std::vector<Frame> frames_;
  std::vector<Text> outputs_;
  std::uint64_t frame_count_ = 0;
  int line_ = 1;
};

}  // namespace

Value evaluate(const Program& program, const Dict& variables, std::time_t now) {
  Values globals;
  for (const Value& name : program.names) {
    const Value* given = variables.find(name);
    globals.push_back(
        given != nullptr ? *given : find_global(name.view(), now).value_or(Value::undefined(name)));
  }
  Evaluator evaluator(program, std::move(globals));
  try {
    return evaluator.run();
  } catch (const Error& error) {
    fail(error.kind(), "chat template, line {}: {}", evaluator.line(),
         std::string_view(error.what()));
  }
}

}  // namespace weft::models::jinja
