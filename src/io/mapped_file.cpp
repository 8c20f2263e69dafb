#include "io/mapped_file.h"

#include <cstring>

#include <weft/threads.h>

#include "core/tensor_impl.h"

namespace weft {

Tensor MappedFile::tensor_at(std::int64_t offset, const Spec& spec) const {
  if (spec.numel() == 0) return allocate_tensor(spec);
  std::byte* first = static_cast<std::byte*>(mapping_.memory.get()) + offset;
  const std::int64_t bytes = spec.numel() * size_of(spec.dtype);
  if (offset % size_of(spec.dtype) != 0) {
    Tensor copy = allocate_tensor(spec);
    auto* to = static_cast<std::byte*>(address_of(copy));
    // Most of the time goes to page faults, which threads take side by side.
    parallel_for(bytes, 1 << 20, [&](std::int64_t begin, std::int64_t end) {
      std::memcpy(to + begin, first + begin, static_cast<std::size_t>(end - begin));
    });
    return copy;
  }
  // Each tensor gets a storage of its own, so a write to one does not count as a change of all.
  auto storage = std::make_shared<Storage>();
  storage->data = first;
  storage->bytes = bytes;
  storage->owner = mapping_.memory;
  return tensor_on(std::move(storage), spec);
}

}  // namespace weft
