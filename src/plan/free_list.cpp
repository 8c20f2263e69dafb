#include "plan/free_list.h"

#include <algorithm>

namespace weft::plan {

void FreeList::Gap::update() {
  widest = std::max({end - start, before ? before->widest : 0, after ? after->widest : 0});
}

std::int64_t FreeList::take_from(Tree& tree, std::int64_t size) {
  Gap& gap = *tree;
  std::int64_t start = gap.start;
  if (gap.before && gap.before->widest >= size) {
    start = take_from(gap.before, size);
  } else if (gap.end - gap.start < size) {
    start = take_from(gap.after, size);
  } else if ((gap.start += size) == gap.end) {
    tree = join(std::move(gap.before), std::move(gap.after));
    return start;
  }
  gap.update();
  return start;
}

std::pair<FreeList::Tree, FreeList::Tree> FreeList::split(Tree tree, std::int64_t address) {
  if (!tree) return {};
  const bool is_low = tree->start < address;
  Tree& child = is_low ? tree->after : tree->before;
  auto [low, high] = split(std::move(child), address);
  child = std::move(is_low ? low : high);
  tree->update();
  (is_low ? low : high) = std::move(tree);
  return {std::move(low), std::move(high)};
}

FreeList::Tree FreeList::join(Tree low, Tree high) {
  if (!low) return high;
  if (!high) return low;
  if (low->priority > high->priority) {
    low->after = join(std::move(low->after), std::move(high));
    low->update();
    return low;
  }
  high->before = join(std::move(low), std::move(high->before));
  high->update();
  return high;
}

void FreeList::release(std::int64_t start, std::int64_t end) {
  // The range absorbs the gaps that touch it.
  for (const Gap* gap = root_.get(); gap;) {
    if (gap->end == start) start = gap->start;
    gap = (gap->end < start ? gap->after : gap->before).get();
  }
  auto [low, rest] = split(std::move(root_), start);
  auto [absorbed, high] = split(std::move(rest), end + 1);
  for (const Gap* gap = absorbed.get(); gap; gap = gap->after.get()) end = std::max(end, gap->end);

  random_ = random_ * 6364136223846793005 + 1442695040888963407;  // Knuth's generator, of MMIX.
  Tree merged = std::make_unique<Gap>(Gap{start, end, random_, end - start, nullptr, nullptr});
  root_ = join(join(std::move(low), std::move(merged)), std::move(high));
}

}  // namespace weft::plan
