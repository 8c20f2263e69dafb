#pragma once

#include <weft/op.h>

namespace weft {

/// The base of weft's own ops. Their parameters tell all that they hold and their forwards only
/// compute, so a plan may merge, fold and rewrite them. It assumes neither of a user's op.
class BuiltIn : public Op {};

}  // namespace weft
