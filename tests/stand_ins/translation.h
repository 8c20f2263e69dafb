#pragma once

#include <string>

#include <weft/dialect.h>

namespace stand_in {

/// Turns a kernel's source, preprocessed with its dialect's shim, into C++ that exports a `Module`.
std::string translate(std::string source, weft::Dialect dialect);

}  // namespace stand_in
