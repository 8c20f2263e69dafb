#include "core/os/readable_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "core/fail.h"

namespace weft::os {
namespace {

std::uint64_t time_of_last_write(const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

Descriptor open_to_read(const std::string& path) {
  require_valid_path(path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  return {path, O_RDONLY | O_NONBLOCK};
}

}  // namespace

ReadableFile::ReadableFile(const std::string& path) : path_(path), file_(open_to_read(path)) {
  struct stat status = {};
  if (!file_.is_open() || ::fstat(file_.number(), &status) != 0) fail_system("read", path);
  require_regular_file("read", path, status.st_mode);
  size_ = static_cast<std::uint64_t>(status.st_size);
  written_at_ = time_of_last_write(status);
}

void ReadableFile::read(std::uint64_t offset, std::span<std::byte> to) const {
  constexpr std::size_t largest_read = std::size_t{1} << 30;  // Some systems refuse 2 GiB.
  while (!to.empty()) {
    const ssize_t count = ::pread(file_.number(), to.data(), std::min(to.size(), largest_read),
                                  static_cast<off_t>(offset));
    if (count == 0) break;
    if (count > 0) {
      to = to.subspan(count);
      offset += count;
    } else if (errno != EINTR) {
      fail_system("read", path_);
    }
  }
  struct stat status = {};
  if (::fstat(file_.number(), &status) != 0) fail_system("read", path_);
  if (!to.empty() || static_cast<std::uint64_t>(status.st_size) != size_ ||
      time_of_last_write(status) != written_at_) {
    fail(ErrorKind::io, "cannot read '{}': it changed while it was being read", path_);
  }
}

std::shared_ptr<void> ReadableFile::lease() const {
#ifdef F_SETLEASE
  // A writer sends the holder a signal, by default a fatal one. SIGURG is harmless, until the
  // recipient has been cleared.
  const int file = file_.number();
  if (::fcntl(file, F_SETSIG, SIGURG) == 0 && ::fcntl(file, F_SETLEASE, F_RDLCK) == 0) {
    ::fcntl(file, F_SETOWN, 0);
    return {const_cast<ReadableFile*>(this), [file](void*) { ::fcntl(file, F_SETLEASE, F_UNLCK); }};
  }
#endif
  return {};
}

std::shared_ptr<void> ReadableFile::map() const {
  if (size_ == 0) return {};
  // Few pages are ever written, so reserving swap for all would only refuse large files.
  void* memory = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                        file_.number(), 0);
  if (memory == MAP_FAILED) fail_system("map", path_);
  return {memory, [size = size_](void* start) { ::munmap(start, size); }};
}

}  // namespace weft::os
