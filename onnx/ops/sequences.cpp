// Sequences and optionals, which only the host handles.

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

/// The position at the input `index`, counted from the start. `last` is the highest, and the
/// default.
std::int64_t position_in(const Call& call, std::size_t index, std::int64_t last) {
  const std::int64_t size = std::ssize(call.sequence(0));
  const std::int64_t given = call.has(index) ? call.integer(index) : last;
  if (given < -size || given > last || last < 0)
    fail(ErrorKind::index, "the position {} is out of range for a sequence of {}", given, size);
  return given < 0 ? given + size : given;
}

NodeFunction empty_sequence(NodeReader& node) {
  node.maybe_dtype("dtype");
  return [](const Call& /*call*/) { return Value::of_sequence({}); };
}

Results construct_sequence(const Call& call) {
  const Tensors tensors = call.tensors();
  return Value::of_sequence({tensors.begin(), tensors.end()});
}

Results element_at(const Call& call) {
  return call.sequence(0)[position_in(call, 1, std::ssize(call.sequence(0)) - 1)];
}

Results with_inserted(const Call& call) {
  std::vector<Tensor> list = call.sequence(0);
  list.insert(list.begin() + position_in(call, 2, std::ssize(list)), call[1]);
  return Value::of_sequence(std::move(list));
}

Results with_erased(const Call& call) {
  std::vector<Tensor> list = call.sequence(0);
  list.erase(list.begin() + position_in(call, 1, std::ssize(list) - 1));
  return Value::of_sequence(std::move(list));
}

Results sequence_length(const Call& call) {
  return Value::on_host(full({}, std::ssize(call.sequence(0))));
}

NodeFunction split_to_sequence(NodeReader& node) {
  return
      [axis = node.integer("axis", 0), keeps_axis = node.flag("keepdims", true)](const Call& call) {
        const Tensor x = call[0];
        Tensors parts;
        if (call.has(1) && call.spec(1).dim() > 0) {
          parts = x.split(call.integers(1), axis);
        } else if (x.size(axis) > 0) {
          parts = call.has(1) || keeps_axis ? x.split(call.has(1) ? call.integer(1) : 1, axis)
                                            : x.unbind(axis);
        }
        return Value::of_sequence({parts.begin(), parts.end()});
      };
}

NodeFunction join_sequence(NodeReader& node) {
  return [axis = node.integer("axis"), stacks = node.flag("new_axis")](const Call& call) {
    return stacks ? stack(call.sequence(0), axis) : cat(call.sequence(0), axis);
  };
}

NodeFunction make_optional(NodeReader& node) {
  node.accept({"type"});  // That of the element which an empty one lacks.
  return [](const Call& call) { return call.has(0) ? call.value(0) : Value(); };
}

bool has_element(const Call& call) {
  return call.has(0) && (call.value(0).is_tensor() || call.value(0).sequence);
}

Results optional_has_element(const Call& call) {
  return Value::on_host(full({}, has_element(call)));
}

Results optional_element(const Call& call) {
  if (!has_element(call)) fail(ErrorKind::argument, "the optional is empty");
  return call.value(0);
}

}  // namespace

Definitions sequence_ops() {
  constexpr OpFacts driven = {.kind = OpKind::driven};
  return {
      {"ConcatFromSequence", join_sequence, 1, 1, driven},
      {"Optional", make_optional, 0, 1, driven},
      {"OptionalGetElement", plain<optional_element>, 1, 1, driven},
      {"OptionalHasElement", plain<optional_has_element>, 0, 1, driven},
      {"SequenceAt", plain<element_at>, 2, 2, driven},
      {"SequenceConstruct", plain<construct_sequence>, 1, any_number, driven},
      {"SequenceEmpty", empty_sequence, 0, 0, driven},
      {"SequenceErase", plain<with_erased>, 1, 2, driven},
      {"SequenceInsert", plain<with_inserted>, 2, 3, driven},
      {"SequenceLength", plain<sequence_length>, 1, 1, driven},
      {"SplitToSequence", split_to_sequence, 1, 2, driven},
  };
}

}  // namespace weft::onnx
