// The linear maps of Winograd's F(4, Points - 3) along one axis, by the method of Toom and Cook:
//
//   4 outputs = output(input(Points inputs) * filter(Points - 3 taps)), element by element.
//
// Each element is the value of a polynomial at one point. The last point is infinity.

#pragma once

#include <array>

namespace weft::cpu {

struct ToomCook {
  static constexpr int outputs = 4;
  static constexpr int most_points = 8;
  using Map = std::array<std::array<double, most_points>, most_points>;
  /// Up to this magnitude of both operands, no sum in the Winograd domain overflows.
  static constexpr float largest_operand = 0x1p40F;

  /// The transforms give each output of a tile a rounding error in proportion to the tile's largest
  /// input pixel. So that must not be far above its smallest.
  static constexpr bool is_even_enough(float least, float largest) {
    return largest <= 16 * least && largest <= largest_operand;
  }

  constexpr explicit ToomCook(int points) {
    // Points near 1 in magnitude keep the rounding errors small.
    constexpr std::array<double, most_points - 1> places = {0, 1, -1, 2, -0.5, 0.5, -2};
    const int last = points - 1;
    for (int point = 0; point < points; ++point) {
      // The polynomial whose roots are all other finite points, and its value at this one.
      auto& polynomial = input[point];
      polynomial[0] = 1;
      double value = 1;
      for (int other = 0; other < last; ++other) {
        if (other == point) continue;
        for (int i = last; i >= 0; --i)
          polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - places[other] * polynomial[i];
        if (point < last) value *= places[point] - places[other];
      }
      double power = 1;
      for (int i = 0; point < last && i < most_points; ++i, power *= places[point]) {
        output[i][point] = power;
        filter[point][i] = power / value;
      }
    }
    output[outputs - 1][last] = 1;
    filter[last][points - outputs] = 1;
  }

  // By [result][operand].
  Map input = {};
  Map filter = {};
  Map output = {};
};

}  // namespace weft::cpu
