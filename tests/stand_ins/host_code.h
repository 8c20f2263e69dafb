#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <weft/dialect.h>

#include "stand_ins/shims/interface.h"

namespace stand_in {

/// Its message is the compiler's log.
struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Compiles kernels with the host's compiler, and loads them. `options` are for its preprocessor.
/// The results are kept by their content, in the build folder. Any thread may call it.
const Module& compile_for_host(const std::string& source, weft::Dialect dialect,
                               const std::vector<std::string>& options = {});

/// Null if there is none.
const Entry* find_entry(const Module& module, const std::string& name);

/// A file name that stands for this text.
std::string digest(const std::string& text);
std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);

}  // namespace stand_in
