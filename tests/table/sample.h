#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "table/table.h"

// Inputs for a row, as arrays and as tensors with the same values.

namespace weft::test {

enum class Layout : std::uint8_t {
  contiguous,
  transposed,     ///< The first axis changes fastest.
  channels_last,  ///< The second axis changes fastest.
  cropped,        ///< Rows are contiguous, with gaps between them and an offset.
  stepped,        ///< Every other element of each row, with an offset.
  broadcast,      ///< One axis has the stride 0.
  mixed,          ///< Each input has another of the layouts above.
};

/// One way to run a row.
struct Setting {
  DType dtype = DType::f64;
  Layout layout = Layout::contiguous;
  Device device = {};
};

std::string to_string(const Setting& setting);

/// Each of `dtypes` in each of `layouts`, on every device present.
std::vector<Setting> settings(DTypes dtypes, std::initializer_list<Layout> layouts);
/// The same for all layouts.
std::vector<Setting> settings(DTypes dtypes);

/// What an element of `dtype` holds once it is given `value`: floats round, and integers wrap.
double stored_as(DType dtype, double value);

/// Values for a row's inputs, the same on every run. Each is exact in its dtype.
Arrays draw(const Row& row, const Setting& setting, std::uint64_t seed = 0);

/// Tensors with the values that `draw` gave.
Operands lay_out(const Row& row, const Arrays& arrays, const Setting& setting);

Array to_array(const Tensor& tensor);

}  // namespace weft::test
