#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "text/flat_table.h"

namespace weft::models {

/// Maps strings to ids, and finds those that a text starts with.
class Trie {
 public:
  static constexpr std::int32_t absent = -1;

  /// The place of the key's id, which is `absent` at first. It lasts until the next call. An empty
  /// key is never found.
  std::int32_t& operator[](std::string_view key) {
    Edge* edge = &into_root_;
    for (const unsigned char byte : key) {
      const std::uint32_t parent = edge->child;
      if (nodes_ >= capacity_) grow();
      edge = parent == 0 ? &from_root_[byte] : &edge_in(edges_, label(parent, byte));
      if (!*edge) *edge = {label(parent, byte), ++nodes_, absent};
    }
    return edge->id;
  }

  /// Calls `visit(length, id)` for each key that `text` starts with, the shortest first.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    if (text.empty()) return;
    const Edge* edge = &from_root_[static_cast<unsigned char>(text[0])];
    for (std::size_t length = 1; *edge; ++length) {
      if (edge->id != absent) visit(length, edge->id);
      if (length == text.size()) return;
      edge = &edge_in(edges_, label(edge->child, text[length]));
    }
  }

 private:
  // Nodes are numbered, and the root is 0. An edge holds the id of the key that ends at its child.
  struct Edge {
    std::uint64_t label = 0;
    std::uint32_t child = 0;
    std::int32_t id = absent;

    explicit operator bool() const { return child != 0; }
  };

  static std::uint64_t label(std::uint64_t parent, unsigned char byte) {
    return parent << 8 | byte;
  }

  template <class Table>
  static auto edge_in(Table& table, std::uint64_t wanted) -> decltype(*table.begin()) {
    return table.find(wanted, [wanted](const Edge& edge) { return edge.label == wanted; });
  }

  void grow() {
    capacity_ = 2 * capacity_ + 64;
    for (const Edge& edge : std::exchange(edges_, FlatTable<Edge>(capacity_))) {
      if (edge) edge_in(edges_, edge.label) = edge;
    }
  }

  Edge into_root_ = {0, 0, absent};
  // Most searches for added tokens end at the root, so its edges are a plain table.
  std::vector<Edge> from_root_ = std::vector<Edge>(256, into_root_);
  FlatTable<Edge> edges_;
  std::uint32_t nodes_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace weft::models
