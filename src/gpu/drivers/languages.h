#pragma once

#include <initializer_list>

#include <weft/kernel_source.h>

// How drivers refuse source that is not for them.

namespace weft::gpu {

void require_language(const KernelSource& source, std::initializer_list<Language> accepted);
void require_no_options(const KernelSource& source);

}  // namespace weft::gpu
