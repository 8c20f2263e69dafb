#include "stand_ins/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "stand_ins/faults.h"

namespace stand_in {
namespace {

constexpr std::size_t guard_bytes = 256;
constexpr std::byte guard{0xA5};
constexpr int rubbish = 0xFD;

std::byte* at(Address address) { return reinterpret_cast<std::byte*>(address); }

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

void protect(const Memory::Buffer& buffer, bool is_open) {
  mprotect(at(buffer.pages), buffer.page_bytes, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool has_whole_guards(const Memory::Buffer& buffer) {
  const auto is_whole = [](Address first) {
    return std::count(at(first), at(first + guard_bytes), guard) == guard_bytes;
  };
  return is_whole(buffer.pages) && is_whole(buffer.first + buffer.bytes);
}

}  // namespace

std::size_t Memory::capacity() {
  static const std::size_t bytes = std::stoull(setting("WEFT_STAND_IN_MEMORY", "4294967296"));
  return bytes;
}

Address Memory::allocate(int owner, std::size_t bytes) {
  require(bytes > 0, "an allocation is empty");
  if (owner != host && bytes > capacity() - used_[owner]) return 0;
  const std::size_t page = page_size();
  const std::size_t page_bytes = (bytes + 2 * guard_bytes + page - 1) / page * page;
  void* mapping = mmap(nullptr, page_bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) return 0;

  const Address pages = reinterpret_cast<Address>(mapping) + page;
  const Buffer buffer = {pages + guard_bytes, bytes, owner, pages, page_bytes};
  protect(buffer, true);
  std::fill_n(at(pages), guard_bytes, guard);
  std::memset(at(buffer.first), rubbish, bytes);
  std::fill_n(at(buffer.first + bytes), guard_bytes, guard);
  protect(buffer, owner == host);
  used_[owner] += bytes;
  buffers_.emplace(buffer.first, buffer);
  return buffer.first;
}

void Memory::release(Address address) {
  const auto node = buffers_.extract(address);
  require(!node.empty(), "that is not the start of a buffer");
  const Buffer& buffer = node.mapped();
  used_[buffer.owner] -= buffer.bytes;
  munmap(at(buffer.pages - page_size()), buffer.page_bytes + 2 * page_size());
}

Memory::Buffer* Memory::find(Address address) {
  const auto next = buffers_.upper_bound(address);
  if (next == buffers_.begin()) return nullptr;
  Buffer& buffer = std::prev(next)->second;
  return address - buffer.first < buffer.bytes ? &buffer : nullptr;
}

std::byte* Memory::open(Address address, std::size_t bytes) {
  Buffer* buffer = find(address);
  require(buffer && bytes <= buffer->first + buffer->bytes - address,
          "a range of memory is not within one live buffer");
  if (!buffer->is_open) {
    if (buffer->owner != host) protect(*buffer, true);
    buffer->is_open = true;
    open_.push_back(buffer->first);
  }
  return at(address);
}

void Memory::close() {
  bool is_whole = true;
  for (const Address address : open_) {
    Buffer& buffer = buffers_.at(address);
    is_whole = is_whole && has_whole_guards(buffer);
    if (buffer.owner != host) protect(buffer, false);
    buffer.is_open = false;
  }
  open_.clear();
  require(is_whole, "a kernel has written outside a buffer");
}

}  // namespace stand_in
