#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft::os {

/// The cores' worth of time, rounded up, that the process's control group allows: the tightest
/// quota of that group and its visible ancestors, in cgroup v1 or v2. Nothing if none has a quota.
/// `root` goes before every path, for tests.
std::optional<std::int64_t> cpu_quota_in_cores(const std::string& root = "");

}  // namespace weft::os
