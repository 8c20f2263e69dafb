#pragma once

#include <cstdint>
#include <string>

namespace weft::os {

/// The cores that the process may use, given its affinity and its cgroups' quotas. At least 1.
int usable_cores();

/// The size of the CPU's data cache of level 1 or 2, or 0 if the system does not tell it.
std::int64_t data_cache_bytes(int level);

std::int64_t physical_memory_bytes();

/// Whether it is a 64-bit ARM processor with the dot product instructions.
bool has_arm_dot_product();

/// The CPU's model, or "CPU" if the system does not tell it.
std::string cpu_name();

}  // namespace weft::os
