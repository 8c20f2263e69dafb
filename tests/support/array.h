#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <weft/dtype.h>
#include <weft/shape.h>

// Naive arrays of doubles, in which a test states what an op must give. Nothing here uses a
// tensor.

namespace weft::test {

/// One index per axis.
using Position = Shape;
using At = const Position&;
using Line = std::vector<double>;

struct Array {
  Shape shape = {};
  Line values = {};  ///< In row-major order.
  /// In an expected result, none means the dtype that the op was run with.
  std::optional<DType> dtype = {};

  int dim() const { return static_cast<int>(shape.size()); }
  /// Turns an axis that counts from the end into one that counts from the start.
  int axis(std::int64_t dim) const;
  std::int64_t size(std::int64_t dim) const { return shape[axis(dim)]; }
  bool contains(At position) const;

  /// Broadcasts: extra leading indices, and those on axes of size 1, are ignored.
  double operator()(At position) const { return values.at(offset(position)); }
  double& operator[](At position) { return values.at(offset(position)); }
  /// The element of an array of indices.
  std::int64_t index(At position) const { return static_cast<std::int64_t>((*this)(position)); }

 private:
  std::size_t offset(At position) const;
};

using Arrays = std::vector<Array>;

/// Visits the positions in row-major order.
void for_each_position(const Shape& shape, const std::function<void(At)>& visit);
Array generate(const Shape& shape, const std::function<double(At)>& element);

/// The shape that all of `arrays` broadcast to.
Shape joint_shape(const Arrays& arrays);

/// A position or shape with one entry replaced.
Shape with(Shape list, int axis, std::int64_t value);
/// The same values, expected in this dtype.
Array as(DType dtype, Array array);
Array reshaped(Array array, const Shape& shape);

using Fold = std::function<double(const Line&)>;

/// Folds the elements that differ only along `dims`; with no `dims`, all of them.
Array reduce(const Array& x, const Shape& dims, bool keepdim, const Fold& fold);

/// Transforms each line along `dim`. Their length may change.
Array along(const Array& x, std::int64_t dim, const std::function<Line(const Line&)>& transform);

double sum_of(const Line& line);
double mean_of(const Line& line);
double variance_of(const Line& line, double correction);
double logsumexp_of(const Line& line);
/// The p-norm.
double norm_of(const Line& line, double p);
Line softmax_of(const Line& line);

}  // namespace weft::test
