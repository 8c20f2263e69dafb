#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace weft::plan {

/// The free ranges of an address space, for first-fit allocation in logarithmic time. They form a
/// treap that is ordered by address, in which each node knows the widest range of its subtree.
class FreeList {
 public:
  /// All of [0, `size`) is free.
  explicit FreeList(std::int64_t size) { release(0, size); }

  /// Takes the start of the lowest range that is wide enough. There must be one.
  std::int64_t take(std::int64_t size) { return take_from(root_, size); }
  /// Frees a range that is wholly taken.
  void release(std::int64_t start, std::int64_t end);

 private:
  struct Gap;
  using Tree = std::unique_ptr<Gap>;

  struct Gap {
    /// Recomputes `widest` from the children.
    void update();

    std::int64_t start;
    std::int64_t end;
    std::uint64_t priority;  ///< Pseudo-random, and at least that of its children.
    std::int64_t widest;
    Tree before;
    Tree after;
  };

  static std::int64_t take_from(Tree& tree, std::int64_t size);
  /// The gaps that start below `address`, and the others.
  static std::pair<Tree, Tree> split(Tree tree, std::int64_t address);
  /// All gaps of `low` must lie before those of `high`.
  static Tree join(Tree low, Tree high);

  Tree root_;
  std::uint64_t random_ = 0;
};

}  // namespace weft::plan
