// Random chains of views, and random broadcasts, against a model that knows no strides: an array
// that holds, for each element of a view, that element's place in the storage.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <set>

#include <weft/autograd.h>
#include <weft/ops.h>

#include "support/array.h"
#include "support/expect.h"

namespace weft::test::view_property_test {
namespace {

/// The seed is fixed, unless RC_PARAMS is set to explore further.
bool holds(void (*property)()) {
  setenv("RC_PARAMS", "seed=1 max_success=1000", 0);
  return rc::check(property);
}

/// From `low` to `high`, both included.
std::int64_t pick(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

bool pick_flag() { return pick(0, 1) == 1; }

/// Half of the time, the same place counted from the end.
std::int64_t respell(std::int64_t place, std::int64_t count) {
  return pick_flag() ? place - count : place;
}

/// A size is now and then 0.
Shape pick_shape() {
  Shape shape(pick(0, 4));
  for (std::int64_t& size : shape) size = (pick(0, 30) + 4) / 5;
  return shape;
}

Shape without(Shape list, int axis) {
  list.erase(list.begin() + axis);
  return list;
}

Shape inserted(Shape list, int axis, std::int64_t value) {
  list.insert(list.begin() + axis, value);
  return list;
}

/// 0, 1, 2 and so on, times `scale`.
Array counting(const Shape& shape, double scale = 1) {
  double next = 0;
  return generate(shape, [&](At) { return scale * next++; });
}

Tensor to_tensor(const Array& array) { return tensor(array.values, array.shape); }

bool agrees(const Tensor& actual, const Array& expected) {
  return actual.shape() == expected.shape && has_values(actual, expected.values);
}

/// Whether an offset and strides can lead to these places.
bool is_affine(const Array& places) {
  const Position origin(places.shape.size());
  const Array predicted = generate(places.shape, [&](At p) {
    double place = places(origin);
    for (int i = 0; i < places.dim(); ++i) {
      if (p[i] > 0)
        place += static_cast<double>(p[i]) * (places(with(origin, i, 1)) - places(origin));
    }
    return place;
  });
  return predicted.values == places.values;
}

/// A tensor whose elements are their own places, and a view of it that grows step by step.
class Chain {
 public:
  explicit Chain(const Shape& shape, bool tracked = false)
      : places_(counting(shape)), base_(to_tensor(places_).requires_grad_(tracked)), view_(base_) {}

  const Tensor& base() const { return base_; }
  const Tensor& view() const { return view_; }
  const Array& places() const { return places_; }
  bool has_windows() const { return has_windows_; }

  Chain& extend() {
    static constexpr std::array steps = {&Chain::unsqueeze, &Chain::expand,    &Chain::reshape,
                                         &Chain::permute,   &Chain::transpose, &Chain::slice,
                                         &Chain::narrow,    &Chain::select,    &Chain::squeeze,
                                         &Chain::unfold,    &Chain::diagonal};
    for (std::int64_t left = pick(0, 6); left > 0; --left) {
      if (dim() == max_rank || places_.values.size() > 2000) break;
      (this->*steps[dim() == 0 ? pick(0, 2) : pick(0, steps.size() - 1)])();
      RC_LOG() << to_string(view_.spec()) << " with the strides " << view_.strides() << '\n';
    }
    return *this;
  }

 private:
  int dim() const { return places_.dim(); }
  int pick_axis() const { return static_cast<int>(pick(0, dim() - 1)); }

  /// `source` maps a position in the new view to one in the old.
  void become(Tensor view, const Shape& shape, const std::function<Position(At)>& source) {
    view_ = std::move(view);
    places_ = generate(shape, [&](At p) { return places_(source(p)); });
  }

  void unsqueeze() {
    const auto axis = static_cast<int>(pick(0, dim()));
    view_ = view_.unsqueeze(respell(axis, dim() + 1));
    places_.shape = inserted(places_.shape, axis, 1);
  }

  void squeeze() {
    const int axis = pick_axis();
    view_ = view_.squeeze(respell(axis, dim()));
    if (places_.shape[axis] == 1) places_.shape = without(places_.shape, axis);
  }

  void expand() {
    Shape shape = pick_flag() ? inserted(places_.shape, 0, 1) : places_.shape;
    for (std::int64_t& size : shape) size = size == 1 ? pick(1, 3) : size;
    become(view_.expand(shape), shape, [](At p) { return p; });
  }

  /// It must give a view exactly when strides can express the new shape.
  void reshape() {
    std::int64_t rest = std::ssize(places_.values);
    Shape shape;
    for (std::int64_t left = pick(0, 3); left > 0; --left) {
      shape.push_back(std::gcd(rest, pick(1, 12)));
      rest /= shape.back();
    }
    shape.push_back(rest);
    const Tensor result =
        view_.reshape(pick_flag() ? with(shape, std::ssize(shape) - 1, -1) : shape);
    const Array expected = reshaped(places_, shape);
    RC_ASSERT(agrees(result, expected));
    RC_ASSERT(result.shares_storage(base_) == is_affine(expected));
    if (!is_affine(expected)) {
      RC_ASSERT_THROWS_AS(view_.view(shape), Error);
      return;
    }
    view_ = result;
    places_ = expected;
  }

  void rearrange(Tensor view, const Shape& order) {
    Shape shape;
    for (const std::int64_t axis : order) shape.push_back(places_.shape[axis]);
    become(std::move(view), shape, [&](At p) {
      Position source(p.size());
      for (std::size_t i = 0; i < p.size(); ++i) source[order[i]] = p[i];
      return source;
    });
  }

  void permute() {
    Shape order;
    for (int axis = 0; axis < dim(); ++axis) order = inserted(order, pick(0, axis), axis);
    rearrange(view_.permute(order), order);
  }

  void transpose() {
    const int a = pick_axis();
    const int b = pick_axis();
    Shape order(dim());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[a], order[b]);
    rearrange(view_.transpose(respell(a, dim()), b), order);
  }

  void slice() {
    const int axis = pick_axis();
    const std::int64_t size = places_.shape[axis];
    const std::int64_t start = pick(-size - 1, size / 2);
    const std::int64_t stop = pick(-1, size + 2);
    const std::int64_t step = pick(1, 3);
    const auto place = [&](std::int64_t i) {
      return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size);
    };
    Shape kept;
    for (std::int64_t i = place(start); i < place(stop); i += step) kept.push_back(i);
    become(view_.slice(respell(axis, dim()), start, stop, step),
           with(places_.shape, axis, std::ssize(kept)),
           [&](At p) { return with(p, axis, kept[p[axis]]); });
  }

  void narrow() {
    const int axis = pick_axis();
    const std::int64_t size = places_.shape[axis];
    const std::int64_t length = pick(size / 2, size);
    const std::int64_t start = pick(0, size - length);
    become(view_.narrow(axis, start, length), with(places_.shape, axis, length),
           [&](At p) { return with(p, axis, start + p[axis]); });
  }

  void select() {
    const int axis = pick_axis();
    const std::int64_t size = places_.shape[axis];
    if (size == 0) return;
    const std::int64_t index = pick(0, size - 1);
    become(view_.select(axis, respell(index, size)), without(places_.shape, axis),
           [&](At p) { return inserted(p, axis, index); });
  }

  void unfold() {
    const int axis = pick_axis();
    const int last = dim();
    const std::int64_t size = places_.shape[axis];
    if (size == 0) return;
    const std::int64_t width = pick(1, size);
    const std::int64_t step = pick(1, 3);
    has_windows_ = true;
    become(view_.unfold(axis, width, step),
           inserted(with(places_.shape, axis, (size - width) / step + 1), last, width),
           [&](At p) { return without(with(p, axis, p[axis] * step + p[last]), last); });
  }

  void diagonal() {
    if (dim() < 2) return;
    const auto rows = static_cast<int>(pick(0, dim() - 2));
    const auto columns = static_cast<int>(pick(rows + 1, dim() - 1));
    const std::int64_t offset = pick(-2, 2);
    const std::int64_t first_row = std::max<std::int64_t>(-offset, 0);
    const std::int64_t first_column = first_row + offset;
    const std::int64_t length =
        std::min(places_.shape[rows] - first_row, places_.shape[columns] - first_column);
    Shape shape = without(without(places_.shape, columns), rows);
    shape.push_back(std::max<std::int64_t>(length, 0));
    become(view_.diagonal(offset, rows, columns), shape, [&](Position p) {
      const std::int64_t i = p.back();
      p.pop_back();
      return inserted(inserted(p, rows, first_row + i), columns, first_column + i);
    });
  }

  Array places_;
  Tensor base_;
  Tensor view_;
  bool has_windows_ = false;
};

TEST(ViewProperty, AChainOfViewsReadsTheModelsPlaces) {
  EXPECT_TRUE(holds([] {
    const Chain chain = Chain(pick_shape()).extend();
    const Line& places = chain.places().values;
    RC_ASSERT(chain.view().shares_storage(chain.base()));
    RC_ASSERT(agrees(chain.view(), chain.places()));
    RC_ASSERT(agrees(chain.view().clone(), chain.places()));
    RC_ASSERT(sum(chain.view()).item() == sum_of(places));

    const auto is_jump = [](double a, double b) { return b != a + 1; };
    const bool is_one_run =
        std::adjacent_find(places.begin(), places.end(), is_jump) == places.end();
    RC_ASSERT(chain.view().is_contiguous() == is_one_run);
  }));
}

TEST(ViewProperty, AWriteChangesTheModelsPlacesAndNoOthers) {
  EXPECT_TRUE(holds([] {
    const Chain chain = Chain(pick_shape()).extend();
    const Line& places = chain.places().values;
    const Array source = counting(chain.places().shape, -3);
    const bool adds = pick_flag();
    const bool has_repeats = std::set(places.begin(), places.end()).size() < places.size();
    Array expected = counting(chain.base().shape());
    try {
      adds ? chain.view().add_(to_tensor(source)) : chain.view().copy_(to_tensor(source));
      RC_ASSERT_FALSE(has_repeats);
      for (std::size_t i = 0; i < places.size(); ++i) {
        expected.values[static_cast<std::size_t>(places[i])] =
            source.values[i] + (adds ? places[i] : 0);
      }
    } catch (const Error&) {
      // Windows can interleave without meeting, and weft may refuse those too.
      RC_ASSERT(has_repeats || chain.has_windows());
    }
    RC_ASSERT(agrees(chain.base(), expected));
  }));
}

TEST(ViewProperty, AnOverlappingSourceIsReadAsIfCopiedFirst) {
  EXPECT_TRUE(holds([] {
    const std::int64_t rows = pick(1, 5);
    const std::int64_t columns = pick(1, 40);
    const Array before = counting({2 * rows * columns + 8});
    const Tensor base = to_tensor(before);
    const auto pick_matrix = [&] {
      const std::int64_t start = pick(0, 8);
      const std::int64_t step = pick(1, 2);
      const Tensor run = base.slice(0, start, start + rows * columns * step, step);
      return pick_flag() ? run.view({rows, columns}) : run.view({columns, rows}).transpose(0, 1);
    };
    const Tensor destination = pick_matrix();
    const Tensor source = pick_matrix();
    const Line places = destination.to_vector<double>();
    const Line incoming = source.to_vector<double>();
    const bool adds = pick_flag();
    adds ? destination.add_(source) : destination.copy_(source);

    Array expected = before;
    for (std::size_t i = 0; i < places.size(); ++i) {
      expected.values[static_cast<std::size_t>(places[i])] = incoming[i] + (adds ? places[i] : 0);
    }
    RC_ASSERT(agrees(base, expected));
  }));
}

TEST(ViewProperty, AGradientIsSummedIntoTheModelsPlaces) {
  EXPECT_TRUE(holds([] {
    const Chain chain = Chain(pick_shape(), true).extend();
    const Array weights = counting(chain.places().shape);
    Array expected = counting(chain.base().shape(), 0);
    for (std::size_t i = 0; i < weights.values.size(); ++i) {
      expected.values[static_cast<std::size_t>(chain.places().values[i])] += weights.values[i];
    }
    RC_ASSERT(agrees(backward(sum(chain.view() * to_tensor(weights)))[chain.base()], expected));
  }));
}

/// A shape that broadcasts to `shape`.
Shape pick_operand_shape(const Shape& shape) {
  Shape smaller;
  for (std::int64_t i = pick(0, std::ssize(shape)) / 2; i < std::ssize(shape); ++i) {
    smaller.push_back(pick(0, 2) == 0 ? 1 : shape[i]);
  }
  return smaller;
}

TEST(BroadcastProperty, EachOperandIsReadAndGetsItsGradientAtTheModelsPlaces) {
  EXPECT_TRUE(holds([] {
    const Chain chain = Chain(pick_shape()).extend();
    const Array& a = chain.places();
    Shape outer = a.dim() < max_rank && pick_flag() ? inserted(a.shape, 0, 1) : a.shape;
    for (std::int64_t& size : outer) size = size == 1 ? pick(1, 3) : size;
    const Array b = counting(pick_operand_shape(outer), 3);
    const Tensor tracked = to_tensor(b).requires_grad_();
    const Tensor product = pick_flag() ? chain.view() * tracked : tracked * chain.view();

    const Shape joint = joint_shape({a, b});
    RC_ASSERT(agrees(product, generate(joint, [&](At p) { return a(p) * b(p); })));
    Array gradient = counting(b.shape, 0);
    for_each_position(joint, [&](At p) { gradient[p] += a(p); });
    RC_ASSERT(agrees(backward(sum(product))[tracked], gradient));
  }));
}

TEST(BroadcastProperty, ShapesAreRefusedExactlyWhenTwoSizesClash) {
  EXPECT_TRUE(holds([] {
    const Array a = counting(pick_shape());
    const Array b = counting(pick_shape());
    bool clash = false;
    for (int i = 1; i <= std::min(a.dim(), b.dim()); ++i) {
      clash = clash || (a.size(-i) != b.size(-i) && a.size(-i) != 1 && b.size(-i) != 1);
    }
    const auto difference = [&] { return to_tensor(a) - to_tensor(b); };
    if (clash) {
      RC_ASSERT(static_cast<bool>(
          throws(difference, ErrorKind::shape, {"sub", to_string(a.shape), to_string(b.shape)})));
    } else {
      RC_ASSERT(
          agrees(difference(), generate(joint_shape({a, b}), [&](At p) { return a(p) - b(p); })));
    }
  }));
}

}  // namespace
}  // namespace weft::test::view_property_test
