#pragma once

#include <initializer_list>

#include <weft/onnx.h>

#include "file/messages.h"
#include "graph/graph.h"

namespace weft::onnx {

class Linker;
struct Scope;

/// An attribute, with the scope in which the names inside its graph are looked up.
struct BoundAttribute {
  const AttributeMessage* message;
  const Scope* scope;
  bool was_read = false;
};

using BoundAttributes = std::map<std::string_view, BoundAttribute>;

/// A node, as its op's translation sees it. An attribute that the translation does not ask for is
/// refused, and so is one of another type. One without a default is required.
class NodeReader {
 public:
  NodeReader(Linker& linker, Node& node, BoundAttributes& attributes, std::int64_t version)
      : linker_(linker), node_(node), attributes_(attributes), version_(version) {}

  /// That of its domain.
  std::int64_t version() const { return version_; }
  /// For an op whose meaning in older versions is not implemented.
  void require_version(std::int64_t oldest) const;

  std::size_t input_count() const { return node_.own_input_count; }
  std::size_t output_count() const { return node_.outputs.size(); }
  bool has_input(std::size_t position) const;
  bool has_output(std::size_t position) const;
  /// Refuses the node if it has this input, whose name is `what`.
  void refuse_input(std::size_t position, std::string_view what) const;
  /// The bits of a constant input of integers that the file packs, and otherwise 0.
  int packed_bits(std::size_t position) const;

  bool has(std::string_view name) const { return attributes_.contains(name); }
  /// For attributes that cannot change the result.
  void accept(std::initializer_list<std::string_view> names);

  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {});
  std::optional<std::int64_t> maybe_integer(std::string_view name);
  /// An integer from `least` up to 2^31, so that products of two do not overflow.
  std::int64_t count(std::string_view name, std::int64_t least,
                     std::optional<std::int64_t> otherwise = {});
  bool flag(std::string_view name, bool otherwise = false);
  double number(std::string_view name, std::optional<double> otherwise = {});
  std::optional<double> maybe_number(std::string_view name);
  std::string text(std::string_view name);
  /// One of `choices`. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// Nothing if it is absent or 0.
  std::optional<DType> maybe_dtype(std::string_view name);
  DType dtype(std::string_view name);

  // A list that is absent is empty.
  Shape integers(std::string_view name);
  /// Each is as for `count`.
  Shape counts(std::string_view name, std::int64_t least);
  std::vector<double> numbers(std::string_view name);
  std::vector<std::string> texts(std::string_view name);

  /// On the CPU.
  Tensor tensor(std::string_view name);
  std::shared_ptr<const Subgraph> graph(std::string_view name);
  /// All of them, for a user's op.
  Attributes all();

  /// See `Node::prepare`.
  void prepare_with(std::function<void(Node&, ValueTable&)> prepare) {
    node_.prepare = std::move(prepare);
  }
  /// For a node that runs in another way than its op's usual one.
  void set_kind(OpKind kind) { node_.facts.kind = kind; }

 private:
  /// Null if it is absent.
  const BoundAttribute* find(std::string_view name, AttributeMessage::Type type);
  const BoundAttribute& get(std::string_view name, AttributeMessage::Type type);

  Linker& linker_;
  Node& node_;
  BoundAttributes& attributes_;
  std::int64_t version_;
};

/// A list of integers that is an attribute before some version of its op, and an input from then
/// on.
class ListArgument {
 public:
  ListArgument(NodeReader& node, std::string_view name, std::size_t position, std::int64_t since);

  /// Nothing if the node has none.
  std::optional<Shape> of(const Call& call) const;
  Shape required(const Call& call) const;

 private:
  std::string_view name_;
  std::size_t position_;
  std::optional<Shape> attribute_;
};

}  // namespace weft::onnx
