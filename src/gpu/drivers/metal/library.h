#pragma once

#include <weft/driver.h>

#include "gpu/drivers/metal/api.h"

namespace weft::gpu::metal {

struct Pipeline final : Driver::Kernel {
  Object state;
  Integer most_threads = 0;
  Integer own_shared_bytes = 0;
};

/// Compiles MSL, with fast math off. An error carries the log.
std::unique_ptr<Driver::Module> load_library(const Object& device, const std::string& source);

}  // namespace weft::gpu::metal
