#pragma once

#include <string>

#include <weft/distributed.h>

namespace weft::distributed {

/// `subject` says what `x` stands for, and must be the same on all ranks too.
Tensor all_reduce(const Tensor& x, ReduceOp op, const std::string& subject);

}  // namespace weft::distributed
