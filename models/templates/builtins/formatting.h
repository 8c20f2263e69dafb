// Python's two languages of format strings.

#pragma once

#include "templates/builtins/builtins.h"

namespace weft::models::jinja {

/// `pattern % values`.
Value format_with_percents(const Value& pattern, const Value& values);
/// `pattern.format(...)`.
Value format_with_braces(const Value& pattern, const Arguments& arguments);

}  // namespace weft::models::jinja
