#include "io/tensor_arena.h"

#include <atomic>
#include <memory>
#include <span>

#include "core/arithmetic.h"
#include "core/os/pages.h"
#include "core/tensor_impl.h"

namespace weft {
namespace {

/// A block that counts the tensors on each of its huge pages. It gives back only whole ones, since
/// a hole would make the system split the rest into small pages.
class TensorArena {
 public:
  explicit TensorArena(std::int64_t bytes)
      : allocation_(Allocator::of({}), bytes),
        bytes_(bytes),
        lead_(static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data()) %
                                        os::huge_page_bytes)),
        users_(page_of(bytes) + 1) {}

  std::byte* data() const { return static_cast<std::byte*>(allocation_.data()); }

  void claim(std::int64_t begin, std::int64_t end) {
    for (std::int64_t page = page_of(begin); page <= page_of(end - 1); ++page) ++users_[page];
  }

  void release(std::int64_t begin, std::int64_t end) {
    for (std::int64_t page = page_of(begin); page <= page_of(end - 1); ++page) {
      const std::int64_t start = page * os::huge_page_bytes - lead_;
      if (--users_[page] == 0 && start >= 0 && start + os::huge_page_bytes <= bytes_)
        os::discard_pages({data() + start, std::size_t{os::huge_page_bytes}});
    }
  }

 private:
  std::int64_t page_of(std::int64_t offset) const { return (lead_ + offset) / os::huge_page_bytes; }

  Allocation allocation_;
  std::int64_t bytes_;
  std::int64_t lead_;  // The bytes of the first page that come before the block.
  std::vector<std::atomic<std::int32_t>> users_;
};

}  // namespace

std::vector<Tensor> allocate_in_arena(const std::vector<Spec>& specs) {
  const auto bytes_of = [](const Spec& spec) { return spec.numel() * size_of(spec.dtype); };
  std::int64_t total = 0;
  for (const Spec& spec : specs)
    total = checked_add(total, round_up(bytes_of(spec), Allocator::alignment));
  const auto arena = std::make_shared<TensorArena>(total);

  std::vector<Tensor> tensors;
  tensors.reserve(specs.size());
  std::int64_t begin = 0;
  for (const Spec& spec : specs) {
    const std::int64_t end = begin + bytes_of(spec);
    if (end == begin) {
      tensors.push_back(allocate_tensor(spec));
      continue;
    }
    auto storage = std::make_shared<Storage>();
    storage->data = arena->data() + begin;
    storage->bytes = end - begin;
    arena->claim(begin, end);
    storage->owner = {storage->data, [arena, begin, end](void*) { arena->release(begin, end); }};
    tensors.push_back(tensor_on(std::move(storage), spec));
    begin = round_up(end, Allocator::alignment);
  }
  return tensors;
}

}  // namespace weft
