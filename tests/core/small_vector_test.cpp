#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include <weft/small_vector.h>

namespace weft::small_vector_test {
namespace {

using Strings = SmallVector<std::string, 2>;

std::vector<std::string> contents(const Strings& list) { return {list.begin(), list.end()}; }

TEST(SmallVector, BehavesAsAVectorOnBothSidesOfItsInlineSize) {
  Strings list;
  std::vector<std::string> model;
  for (int i = 0; i < 9; ++i) {
    const std::string item(40, static_cast<char>('a' + i));
    list.insert(list.begin() + i / 2, item);
    model.insert(model.begin() + i / 2, item);

    Strings copy = list;
    const Strings moved = std::move(copy);
    copy = moved;
    EXPECT_EQ(contents(copy), model);
  }
  while (!model.empty()) {
    list.erase(list.begin());
    model.erase(model.begin());
    EXPECT_EQ(contents(list), model);
  }
}

TEST(SmallVector, TakesItsOwnElementsWhileItGrows) {
  Strings list = {"first", "second"};
  list.push_back(list[0]);
  list.append(list);
  EXPECT_EQ(list, (Strings{"first", "second", "first", "first", "second", "first"}));
}

TEST(SmallVector, DestroysEachElementOnce) {
  const auto counted = std::make_shared<int>();
  {
    SmallVector<std::shared_ptr<int>, 2> list(5, counted);
    list.resize(3);
    EXPECT_EQ(counted.use_count(), 4);
  }
  EXPECT_EQ(counted.use_count(), 1);
}

}  // namespace
}  // namespace weft::small_vector_test
