#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/rearrange.h>

#include <cmath>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/linalg/matrices.h"
#include "ops/widened.h"

namespace weft {
namespace {

Tensor frequencies_for(const Tensor& x, const RotaryOptions& options) {
  const DType type = compute_dtype(x.dtype());
  if (const Tensor& given = options.frequencies; given.defined()) {
    require_floating(given.spec());
    if (given.dim() != 1 || 2 * given.size(0) > x.size(-1)) {
      fail(ErrorKind::shape, "expected at most {} frequencies in a vector, got {}", x.size(-1) / 2,
           given.spec());
    }
    return given.to(type);
  }
  if (!(options.base > 0) || std::isinf(options.base)) {
    fail(ErrorKind::argument, "expected a positive, finite base, got {}", options.base);
  }
  if (x.size(-1) % 2 != 0) fail(ErrorKind::shape, "expected pairs of features, got {}", x.spec());
  const std::int64_t pairs = x.size(-1) / 2;
  return reciprocal(pow(options.base, arange(pairs, {type, x.device()}) / pairs));
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  const OpScope scope("rotary_embedding");
  require_floating(x.spec());
  require_index(positions.spec());
  if (x.dim() < 2 || !broadcasts_to(positions.shape(), leading_axes(x.shape(), 1))) {
    fail(ErrorKind::shape,
         "expected [..., length, features] and positions [..., length], got {} and {}", x.shape(),
         positions.shape());
  }
  const Tensor frequencies = frequencies_for(x, options);
  const std::int64_t pairs = frequencies.size(0);
  const Tensor angles = positions.to(frequencies.dtype()).unsqueeze(-1) * frequencies;
  const Tensor cosines = cos(angles);
  const Tensor sines = sin(angles);

  const int member = options.interleaved ? -1 : -2;
  const Tensor paired = widened(x.narrow(-1, 0, 2 * pairs))
                            .unflatten(-1, options.interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Tensor first = paired.select(member, 0);
  const Tensor second = paired.select(member, 1);
  const Tensor turned =
      stack({first * cosines - second * sines, second * cosines + first * sines}, member)
          .flatten(-2)
          .to(x.dtype());
  const std::int64_t rest = x.size(-1) - 2 * pairs;
  return rest == 0 ? turned : cat({turned, x.narrow(-1, 2 * pairs, rest)}, -1);
}

}  // namespace weft
