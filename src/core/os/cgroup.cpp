// /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says
// which group of a hierarchy is mounted where. Both give paths from the root of the process's
// cgroup namespace. A container usually has only its own group mounted, and a host the root.

#include "core/os/cgroup.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>
#include <string_view>
#include <vector>

#include "core/arithmetic.h"

namespace weft::os {
namespace {

struct CgroupMount {
  bool is_v2;
  std::string group;  ///< The one that is at `folder`.
  std::string folder;
};

bool lists_cpu(const std::string& controllers) {
  return (',' + controllers + ',').find(",cpu,") != std::string::npos;
}

/// mountinfo writes white space and backslashes as `\` and three octal digits.
std::string unescape_mount_path(std::string path) {
  for (std::size_t at = 0; (at = path.find('\\', at)) < path.size(); ++at) {
    unsigned char byte = 0;
    if (at + 4 <= path.size() &&
        std::from_chars(&path[at + 1], &path[at + 4], byte, 8).ptr == &path[at + 4]) {
      path.replace(at, 4, 1, static_cast<char>(byte));
    }
  }
  return path;
}

/// The mounts of hierarchies that may have the CPU controller.
std::vector<CgroupMount> find_cgroup_mounts(const std::string& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream file(root + "/proc/self/mountinfo");
  // ID PARENT DEVICE GROUP FOLDER OPTIONS [TAGS...] - TYPE SOURCE CONTROLLERS
  for (std::string line; std::getline(file, line);) {
    const std::size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    const bool is_v2 = std::string_view(line).substr(separator).starts_with(" - cgroup2 ");
    if (!is_v2 && !lists_cpu(line.substr(line.rfind(' ') + 1))) continue;
    std::string skipped;
    std::string group;
    std::string folder;
    if (std::istringstream(line) >> skipped >> skipped >> skipped >> group >> folder)
      mounts.push_back({is_v2, unescape_mount_path(group), root + unescape_mount_path(folder)});
  }
  return mounts;
}

/// The path of `group` within the mount, which is empty or starts with a slash. Nothing if the
/// mount shows neither that group nor an ancestor.
std::optional<std::string> path_in_mount(const CgroupMount& mount, const std::string& group) {
  const std::string top = mount.group == "/" ? "" : mount.group;
  if ((group + '/').starts_with(top + '/')) {
    std::string path = group == "/" ? "" : group.substr(top.size());
    if (!(path + '/').starts_with("/../")) return path;
  }
  // The mount starts above the namespace's root, and the names of the groups between are hidden.
  if (top.ends_with("/..") && !group.starts_with("/..")) return "";
  return std::nullopt;
}

std::optional<std::int64_t> read_cgroup_quota(const std::string& folder, bool is_v2) {
  // Without a limit the quota is "max" in v2, which reads as 0, and -1 in v1.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

}  // namespace

std::optional<std::int64_t> cpu_quota_in_cores(const std::string& root) {
  const std::vector<CgroupMount> mounts = find_cgroup_mounts(root);
  std::optional<std::int64_t> tightest;
  std::ifstream file(root + "/proc/self/cgroup");
  // ID:CONTROLLERS:GROUP, where v2 lists no controllers.
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    const bool is_v2 = controllers.empty();
    if (!group.starts_with('/') || (!is_v2 && !lists_cpu(controllers))) continue;
    for (const CgroupMount& mount : mounts) {
      std::optional<std::string> path = path_in_mount(mount, group);
      if (mount.is_v2 != is_v2 || !path) continue;
      for (;; path->resize(path->rfind('/'))) {
        if (const auto cores = read_cgroup_quota(mount.folder + *path, is_v2))
          tightest = std::min(*cores, tightest.value_or(*cores));
        if (path->empty()) break;
      }
    }
  }
  return tightest;
}

}  // namespace weft::os
