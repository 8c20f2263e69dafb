#include <sys/mman.h>

#include "core/os/pages.h"

namespace weft::os {

void discard_pages(std::span<std::byte> pages) {
  ::madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

}  // namespace weft::os
