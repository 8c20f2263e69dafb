#include <weft/error.h>

#include "core/fail.h"

namespace weft {
namespace {

std::string with_op_name(std::string_view message) {
  const std::string_view op = OpScope::current();
  return op.empty() ? std::string(message) : fmt::format("{}: {}", op, message);
}

}  // namespace

Error::Error(ErrorKind kind, std::string_view message)
    : std::runtime_error(with_op_name(message)), kind_(kind) {}

void fail_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace weft
