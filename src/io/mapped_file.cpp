#include "io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include <weft/threads.h>

#include "core/tensor_impl.h"
#include "io/descriptor.h"

namespace weft {

MappedFile::MappedFile(const std::string& path) {
  require_valid_path(path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0) fail_system("read", path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::io, "cannot read '{}': it is {}", path,
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  if (status.st_size == 0) return;

  // Few pages are ever written, so reserving swap for all would only refuse large files.
  const auto size = static_cast<std::size_t>(status.st_size);
  void* memory =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number(), 0);
  if (memory == MAP_FAILED) fail_system("map", path);
  memory_ = std::shared_ptr<void>(memory, [size](void* start) { ::munmap(start, size); });
  size_ = size;
}

Tensor MappedFile::tensor_at(std::int64_t offset, const Spec& spec) const {
  if (spec.numel() == 0) return allocate_tensor(spec);
  std::byte* first = static_cast<std::byte*>(memory_.get()) + offset;
  const std::int64_t bytes = spec.numel() * size_of(spec.dtype);
  if (offset % size_of(spec.dtype) != 0) {
    Tensor copy = allocate_tensor(spec);
    auto* to = static_cast<std::byte*>(copy.data_ptr());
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
  storage->owner = memory_;
  return tensor_on(std::move(storage), spec);
}

}  // namespace weft
