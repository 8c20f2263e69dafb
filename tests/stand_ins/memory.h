#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace stand_in {

using Address = std::uint64_t;

/// The buffers of all devices. Each starts full of rubbish, and lies between guard bytes and then
/// pages that no one may touch. So do a device's own buffers, except while they are open.
class Memory {
 public:
  static constexpr int host = -1;  ///< Owns the buffers that are always open.

  /// What each device has: `WEFT_STAND_IN_MEMORY` bytes, or 4 GiB.
  static std::size_t capacity();

  /// 0 if the owner's memory has run out.
  Address allocate(int owner, std::size_t bytes);
  void release(Address address);
  std::size_t used_by(int owner) { return used_[owner]; }

  struct Buffer {
    Address first;
    std::size_t bytes;
    int owner;
    Address pages;
    std::size_t page_bytes;
    bool is_open = false;
  };

  /// The buffer that holds this address, or null.
  Buffer* find(Address address);

  /// Opens the one buffer that holds all these bytes, or throws.
  std::byte* open(Address address, std::size_t bytes = 1);
  /// Closes all buffers, and throws if a guard byte of one has changed.
  void close();

 private:
  std::map<Address, Buffer> buffers_;
  std::map<int, std::size_t> used_;
  std::vector<Address> open_;
};

}  // namespace stand_in
