#include "core/spare_blocks.h"

#include <utility>

namespace weft {

void SpareBlocks::put_without_room(void* block) noexcept {
  std::free(block);

  struct Opened {
    Opened() {
      for (List& list : lists_) list.room = most_spares;
    }
    Opened(const Opened&) = delete;
    Opened& operator=(const Opened&) = delete;
    ~Opened() {
      for (List& list : lists_) {
        while (list.first) std::free(std::exchange(list.first, list.first->next));
        list.room = 0;
      }
    }
  };
  // Tensors may be freed after `opened` is gone, and must not come past its definition then.
  static constinit thread_local bool was_opened = false;
  if (std::exchange(was_opened, true)) return;
  static thread_local const Opened opened;
}

}  // namespace weft
