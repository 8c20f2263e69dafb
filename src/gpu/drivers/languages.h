#pragma once

#include <initializer_list>

#include <weft/kernel_source.h>

// Checks with which a driver refuses source that it cannot compile.

namespace weft::gpu {

void require_language(const KernelSource& source, std::initializer_list<Language> accepted);
void require_no_options(const KernelSource& source);

}  // namespace weft::gpu
