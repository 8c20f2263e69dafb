#pragma once

#include <ctime>

#include "templates/syntax/program.h"

namespace weft::models::jinja {

/// Returns the template's output, as a string. The thread must have a `Budget`.
Value evaluate(const Program& program, const Dict& variables, std::time_t now);

}  // namespace weft::models::jinja
