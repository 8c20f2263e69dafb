#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace weft {

/// Keeps the CPU memory that kernels take for themselves, so that the same work asks the allocator
/// for nothing the next time. Threads may share it.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  struct Block {
    void* data;
    std::int64_t bytes;
  };

  Recycler() = default;
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  Block take(std::int64_t bytes);
  void put(Block block) noexcept;

  /// While it lives, this thread's allocations go through a recycler, or with null through none.
  class Scope {
   public:
    explicit Scope(Recycler* recycler) : outer_(current_) { current_ = recycler; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { current_ = outer_; }

   private:
    Recycler* outer_;
  };

  static Recycler* current() { return current_; }

 private:
  static constinit inline thread_local Recycler* current_ = nullptr;

  std::mutex mutex_;
  std::vector<Block> free_;  // By rising size.
  std::size_t block_count_ = 0;
};

}  // namespace weft
