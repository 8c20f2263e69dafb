#pragma once

#include <weft/op.h>

namespace weft {

/// A base that saves most of weft's own ops from stating their only trait. One that overrides
/// `traits` states `pure` again.
class PureOp : public Op {
 public:
  Traits traits() const override { return {.pure = true}; }
};

}  // namespace weft
