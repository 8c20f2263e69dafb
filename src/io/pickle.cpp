// A pickle is a program for a stack machine. Python's pickletools module lists the instructions.

#include "io/pickle.h"

#include <charconv>
#include <unordered_map>

#include "io/bytes.h"

namespace weft::pickle {
namespace {

using Kind = Value::Kind;

class Machine {
 public:
  explicit Machine(ByteReader& input) : input_(input) {}

  Pickle run() {
    for (std::uint64_t code = 0; (code = input_.number(1)) != '.';) {
      if (!make_atom(code) && !make_container(code) && !make_object(code) && !move(code)) {
        refuse("its pickle has the instruction {:#04x}, which weft does not read", code);
      }
    }
    const Id root = pop();
    return {std::move(values_), root};
  }

 private:
  // clang-format off
  bool make_atom(std::uint64_t code) {
    switch (code) {
      case 'N': push({}); break;
      case 0x88: push_integer(1); break;
      case 0x89: push_integer(0); break;
      case 'K': push_integer(input_.number(1)); break;
      case 'M': push_integer(input_.number(2)); break;
      case 'J': push_signed(4); break;
      case 0x8a: push_signed(input_.number(1)); break;
      case 0x8b: push_signed(input_.number(4)); break;
      case 'I': case 'L': push_decimal(input_.line()); break;
      case 'G': input_.take(8); push({}); break;
      // Strings and bytes, by the width of their length.
      case 0x8c: case 'U': case 'C': push_text(1); break;
      case 'X': case 'T': case 'B': push_text(4); break;
      case 0x8d: case 0x8e: case 0x96: push_text(8); break;
      default: return false;
    }
    return true;
  }

  bool make_container(std::uint64_t code) {
    switch (code) {
      case ')': case ']': case 0x8f: push_container({}, false); break;
      case '}': push_container({}, true); break;
      case 0x85: case 0x86: case 0x87: push_container(pop_some(code - 0x84), false); break;
      case 't': case 'l': case 0x91: push_container(pop_to_mark(), false); break;
      case 'd': push_container(pop_to_mark(), true); break;
      case 'a': extend(pop_some(1), false); break;
      case 'e': case 0x90: extend(pop_to_mark(), false); break;
      case 's': extend(pop_some(2), true); break;
      case 'u': extend(pop_to_mark(), true); break;
      default: return false;
    }
    return true;
  }

  bool make_object(std::uint64_t code) {
    switch (code) {
      case 'c': push({.kind = Kind::global, .module = input_.line(), .text = input_.line()}); break;
      case 0x93: push_global(pop_some(2)); break;
      case 'R': case 0x81: push_call(pop_some(2)); break;
      case 0x92: push_call(pop_some(3)); break;  // With keywords.
      case 'b': set_attributes(pop()); break;
      case 'Q': push({.kind = Kind::persistent, .arguments = pop()}); break;
      default: return false;
    }
    return true;
  }

  bool move(std::uint64_t code) {
    switch (code) {
      case 0x80: input_.take(1); break;  // The protocol.
      case 0x95: input_.take(8); break;  // The length of a frame.
      case '(': marks_.push_back(stack_.size()); break;
      case '0': pop(); break;
      case '1': pop_to_mark(); break;
      case '2': stack_.push_back(top()); break;
      case 'q': remember(input_.number(1)); break;
      case 'r': remember(input_.number(4)); break;
      case 0x94: remember(memo_.size()); break;
      case 'h': recall(input_.number(1)); break;
      case 'j': recall(input_.number(4)); break;
      default: return false;
    }
    if (stack_.size() + marks_.size() + memo_.size() > 2 * max_values) refuse_count();
    return true;
  }
  // clang-format on

  [[noreturn]] static void refuse_count() {
    refuse("its pickle has more than {} values", max_values);
  }
  [[noreturn]] static void refuse_stack() {
    refuse("its pickle is damaged: it takes a value that is not there");
  }

  void push(Value value) {
    if (values_.size() == max_values) refuse_count();
    stack_.push_back(static_cast<Id>(values_.size()));
    values_.push_back(std::move(value));
  }
  void push_integer(std::uint64_t bits) {
    push({.kind = Kind::integer, .number = static_cast<std::int64_t>(bits)});
  }
  void push_signed(std::uint64_t width) {
    if (width > 8) {
      input_.take(width);
      return push({});
    }
    const std::uint64_t sign = width == 0 ? 0 : std::uint64_t{1} << (8 * width - 1);
    push_integer((input_.number(width) ^ sign) - sign);
  }
  void push_decimal(std::string_view digits) {
    std::int64_t number = 0;
    const auto status = std::from_chars(digits.data(), digits.data() + digits.size(), number).ec;
    status == std::errc() ? push_integer(number) : push({});
  }
  void push_text(std::size_t width) {
    push({.kind = Kind::text, .text = input_.take(input_.number(width))});
  }
  void push_container(const std::vector<Id>& items, bool has_keys) {
    push({.kind = Kind::container});
    extend(items, has_keys);
  }
  void push_global(const std::vector<Id>& names) {
    push({.kind = Kind::global, .module = values_[names[0]].text, .text = values_[names[1]].text});
  }
  void push_call(const std::vector<Id>& parts) {
    push({.kind = Kind::call, .callee = parts[0], .arguments = parts[1]});
    // Python 2 gives an OrderedDict its items as an argument, a list of pairs.
    if (values_[parts[0]].text != "OrderedDict" || values_[parts[1]].items.size() != 1) return;
    for (const Id pair : values_[values_[parts[1]].items[0]].items) {
      if (values_[pair].items.size() != 2) refuse("its pickle has a damaged OrderedDict");
      extend(values_[pair].items, true);
    }
    const Id call = top();
    push({.kind = Kind::container});
    values_[call].arguments = pop();
  }

  void set_attributes(Id attributes) { values_[top()].attributes = attributes; }

  void extend(const std::vector<Id>& items, bool has_keys) {
    Value& target = values_[top()];
    if ((has_keys && items.size() % 2 != 0) ||
        (target.has_keys != has_keys && !target.items.empty())) {
      refuse("its pickle is damaged: a dict has a key without a value");
    }
    if ((item_count_ += items.size()) > 2 * max_values) refuse_count();
    target.has_keys = has_keys;
    target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void remember(std::uint64_t key) { memo_[key] = top(); }
  void recall(std::uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) refuse_stack();
    stack_.push_back(found->second);
  }

  Id top() const {
    if (stack_.empty()) refuse_stack();
    return stack_.back();
  }
  Id pop() { return pop_some(1)[0]; }
  std::vector<Id> pop_some(std::size_t count) {
    if (count > stack_.size()) refuse_stack();
    std::vector<Id> taken(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }
  std::vector<Id> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) refuse_stack();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop_some(count);
  }

  ByteReader& input_;
  std::vector<Value> values_;
  std::vector<Id> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Id> memo_;
  std::size_t item_count_ = 0;
};

}  // namespace

Pickle read(ByteReader& input) { return Machine(input).run(); }

}  // namespace weft::pickle
