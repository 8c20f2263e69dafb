// A plan as text and as a drawing.

#include <unordered_map>

#include <weft/plan.h>

#include "core/fail.h"
#include "plan/prepared.h"

namespace weft {
namespace {

using plan::Buffer;
using plan::buffer_of;

/// Names buffers by their roles: in0, out0, captured0, constant0 and t0.
class BufferNames {
 public:
  explicit BufferNames(const plan::Program& program) {
    for (const Tensor& input : program.graph.inputs) add(buffer_of(input), "in");
    for (const auto& constant : program.constants) add(constant->storage().get(), "constant");
    for (const Tensor& output : program.graph.outputs) add(buffer_of(output), "out");
    for (const plan::Step& step : program.graph.steps) {
      for (const Tensor& input : step.in) add(buffer_of(input), "captured");
      for (const Tensor& output : step.out) add(buffer_of(output), "t");
    }
  }

  const std::string& of(const Tensor& operand) const { return names_.at(buffer_of(operand)); }

  std::string list(const Tensors& operands) const {
    std::string text;
    for (const Tensor& operand : operands) {
      if (!operand.defined()) continue;
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", of(operand), operand.spec());
    }
    return text;
  }

 private:
  void add(Buffer buffer, const std::string& role) {
    if (buffer && !names_.contains(buffer)) names_[buffer] = role + std::to_string(counts_[role]++);
  }

  std::unordered_map<Buffer, std::string> names_;
  std::unordered_map<std::string, int> counts_;
};

std::string title_of(const plan::Step& step) {
  std::string text;
  for (const std::string& part : step.parts) text += (text.empty() ? "" : " + ") + part;
  return text;
}

std::string describe(const plan::Program& program) {
  const BufferNames names(program);
  std::string text =
      fmt::format("kernels: {}, arena: {} bytes, constants: {} bytes\n", program.graph.steps.size(),
                  program.arena.bytes(), program.constant_bytes());
  for (const plan::Step& step : program.graph.steps) {
    text += fmt::format("  {} ({}) -> {}\n", title_of(step), names.list(step.in),
                        step.out.empty() ? "in place" : names.list(step.out));
  }
  return text;
}

/// As a string of Graphviz's language. Ops' names come from users.
std::string as_label(std::string_view text) {
  std::string label = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') label += '\\';
    label += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
  }
  return label + '"';
}

}  // namespace

std::string Plan::explain() const {
  std::string text = describe(prepared_->program());
  const plan::Gradient* gradient = prepared_->gradient();
  const auto backward = gradient ? gradient->program() : nullptr;
  if (backward) text += "backward " + describe(*backward);
  return text;
}

std::string Plan::graphviz() const {
  const plan::Program& program = prepared_->program();
  const BufferNames names(program);
  std::string text = "digraph plan {\n";
  const auto add_edge = [&](const std::string& from, const std::string& to, const Tensor& operand) {
    text += fmt::format("  {} -> {} [label={}];\n", from, to, as_label(to_string(operand.spec())));
  };
  int count = 0;
  for (const plan::Step& step : program.graph.steps) {
    const std::string node = fmt::format("kernel{}", count++);
    text += fmt::format("  {} [shape=box, label={}];\n", node, as_label(title_of(step)));
    for (const Tensor& input : step.in) {
      if (input.defined()) add_edge(names.of(input), node, input);
    }
    for (const Tensor& target : step.written()) add_edge(node, names.of(target), target);
    for (const Tensor& output : step.out) add_edge(node, names.of(output), output);
  }
  return text + "}\n";
}

std::int64_t Plan::kernel_count() const { return std::ssize(prepared_->program().graph.steps); }

std::int64_t Plan::arena_bytes() const { return prepared_->program().arena.bytes(); }

std::int64_t Plan::constant_bytes() const { return prepared_->program().constant_bytes(); }

}  // namespace weft
