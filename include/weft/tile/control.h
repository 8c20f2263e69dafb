#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include <weft/tile/value.h>

#pragma GCC visibility push(default)

namespace weft::tile {

/// The position of this block along axis 0, 1 or 2 of the launch's grid, as an i64 scalar.
Value block_id(int axis, Location location = Location::current());

/// The variables that a loop or a branch assigns to: `{total, largest}`. Each keeps its dtype and
/// shape. No other value that is made inside can be used afterwards.
using Carried = std::vector<std::reference_wrapper<Value>>;

/// Runs `body` for begin, begin + step, ... below `end`. The bounds are integer scalars, and the
/// step is positive. A plain C++ loop, by contrast, is unrolled as the kernel is built.
void loop(Arg begin, Arg end, std::int64_t step, const Carried& carried,
          const std::function<void(Value index)>& body);

/// Runs `then` if the bool scalar `condition` holds, and otherwise `otherwise`, if there is one.
/// To choose element by element, use `where`.
void branch(Arg condition, const Carried& carried, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});

/// Makes the launch fail with this message if any element of the bool `condition` is false. On a
/// GPU the error reaches whoever reads the results, or waits for them.
void check(Arg condition, std::string_view message, ErrorKind kind = ErrorKind::argument);

}  // namespace weft::tile

#pragma GCC visibility pop
