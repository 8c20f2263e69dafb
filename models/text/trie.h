#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace weft::models {

/// Maps strings to ids, and finds those that a text starts with.
class Trie {
 public:
  static constexpr std::int32_t absent = -1;

  /// The place of the key's id, which is `absent` at first. An empty key is never found.
  std::int32_t& operator[](std::string_view key) {
    std::uint32_t node = 0;
    for (const unsigned char byte : key) {
      std::uint32_t& child = node == 0 ? root_[byte] : edges_[edge(node, byte)];
      if (child == 0) {
        child = static_cast<std::uint32_t>(ids_.size());
        ids_.push_back(absent);
      }
      node = child;
    }
    return ids_[node];
  }

  /// Calls `visit(length, id)` for each key that `text` starts with, the shortest first.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    std::uint32_t node = text.empty() ? 0 : root_[static_cast<unsigned char>(text[0])];
    for (std::size_t length = 1; node != 0; ++length) {
      if (ids_[node] != absent) visit(length, ids_[node]);
      const auto next = length < text.size() ? edges_.find(edge(node, text[length])) : edges_.end();
      node = next == edges_.end() ? 0 : next->second;
    }
  }

 private:
  static std::uint64_t edge(std::uint64_t node, unsigned char byte) { return node << 8 | byte; }

  // Nodes are numbered, and the root is 0. Most searches end there, so its edges are a plain table.
  std::array<std::uint32_t, 256> root_ = {};
  std::unordered_map<std::uint64_t, std::uint32_t> edges_;
  std::vector<std::int32_t> ids_ = {absent};
};

}  // namespace weft::models
