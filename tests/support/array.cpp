#include "support/array.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace weft::test {
namespace {

std::size_t count_of(const Shape& shape) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= static_cast<std::size_t>(size);
  return count;
}

}  // namespace

int Array::axis(std::int64_t dim) const {
  return static_cast<int>(dim < 0 ? dim + this->dim() : dim);
}

bool Array::contains(At position) const {
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (position[i] < 0 || position[i] >= shape[i]) return false;
  }
  return true;
}

std::size_t Array::offset(At position) const {
  if (position.size() < shape.size()) throw std::out_of_range("a position has too few axes");
  const std::int64_t* index = position.end() - shape.size();
  std::int64_t flat = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (index[i] < 0 || index[i] >= shape[i]) throw std::out_of_range("a position is outside");
    flat = flat * shape[i] + index[i];
  }
  return static_cast<std::size_t>(flat);
}

void for_each_position(const Shape& shape, const std::function<void(At)>& visit) {
  Position position(shape.size());
  for (std::size_t left = count_of(shape); left > 0; --left) {
    visit(position);
    for (std::size_t i = shape.size(); i-- > 0 && ++position[i] == shape[i];) position[i] = 0;
  }
}

Array generate(const Shape& shape, const std::function<double(At)>& element) {
  Array array{shape};
  array.values.reserve(count_of(shape));
  for_each_position(shape, [&](At p) { array.values.push_back(element(p)); });
  return array;
}

Shape joint_shape(const Arrays& arrays) {
  Shape joint;
  for (const Array& array : arrays) {
    while (joint.size() < array.shape.size()) joint.insert(joint.begin(), 1);
    std::int64_t* size = joint.end() - array.dim();
    for (int i = 0; i < array.dim(); ++i) {
      if (size[i] == 1) size[i] = array.shape[i];
    }
  }
  return joint;
}

Shape with(Shape list, int axis, std::int64_t value) {
  list[axis] = value;
  return list;
}

Array as(DType dtype, Array array) {
  array.dtype = dtype;
  return array;
}

Array reshaped(Array array, const Shape& shape) {
  if (count_of(shape) != array.values.size()) throw std::length_error("element counts differ");
  array.shape = shape;
  return array;
}

Array reduce(const Array& x, const Shape& dims, bool keepdim, const Fold& fold) {
  Shape outer = x.shape;
  Shape inner(x.shape.size(), 1);
  Shape remaining;
  for (int i = 0; i < x.dim(); ++i) {
    const auto is_this_axis = [&](std::int64_t dim) { return x.axis(dim) == i; };
    if (dims.empty() || std::any_of(dims.begin(), dims.end(), is_this_axis)) {
      std::swap(outer[i], inner[i]);
    } else {
      remaining.push_back(x.shape[i]);
    }
  }
  const Array folded = generate(outer, [&](At first) {
    return fold(generate(inner, [&](Position p) {
                  for (int i = 0; i < x.dim(); ++i) p[i] += first[i];
                  return x(p);
                }).values);
  });
  return keepdim ? folded : reshaped(folded, remaining);
}

Array along(const Array& x, std::int64_t dim, const std::function<Line(const Line&)>& transform) {
  const int axis = x.axis(dim);
  Line line(x.shape[axis]);
  const auto length = static_cast<std::int64_t>(transform(line).size());
  Array result = generate(with(x.shape, axis, length), [](At) { return 0; });
  for_each_position(with(x.shape, axis, 1), [&](Position p) {
    for (p[axis] = 0; p[axis] < x.shape[axis]; ++p[axis]) line[p[axis]] = x(p);
    const Line transformed = transform(line);
    for (p[axis] = 0; p[axis] < length; ++p[axis]) result[p] = transformed[p[axis]];
  });
  return result;
}

double sum_of(const Line& line) {
  double sum = 0;
  for (const double value : line) sum += value;
  return sum;
}

double mean_of(const Line& line) { return sum_of(line) / static_cast<double>(line.size()); }

double variance_of(const Line& line, double correction) {
  const double mean = mean_of(line);
  double squares = 0;
  for (const double value : line) squares += (value - mean) * (value - mean);
  return squares / (static_cast<double>(line.size()) - correction);
}

double logsumexp_of(const Line& line) {
  double sum = 0;
  for (const double value : line) sum += std::exp(value);
  return std::log(sum);
}

double norm_of(const Line& line, double p) {
  double result = 0;
  for (const double value : line) {
    const double size = std::abs(value);
    result = std::isinf(p) ? std::max(result, size) : result + std::pow(size, p);
  }
  return std::isinf(p) ? result : std::pow(result, 1 / p);
}

Line softmax_of(const Line& line) {
  const double log_total = logsumexp_of(line);
  Line result = line;
  for (double& value : result) value = std::exp(value - log_total);
  return result;
}

}  // namespace weft::test
