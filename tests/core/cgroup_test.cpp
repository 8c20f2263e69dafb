#include "core/os/cgroup.h"

#include <gtest/gtest.h>

#include "support/scratch_folder.h"

namespace weft::test::cgroup_test {
namespace {

/// A tree of folders with the files of Linux's /proc and /sys.
class CpuQuota : public testing::Test {
 public:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root / path).parent_path());
    root.write(path, text + '\n');
  }
  void mount_v2(const std::string& group, const std::string& folder = "/sys/fs/cgroup") const {
    write("proc/self/mountinfo", "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n30 22 0:26 " +
                                     group + ' ' + folder +
                                     " rw,nosuid shared:4 - cgroup2 cgroup2 rw");
  }
  /// As on a hybrid system, where v2 is mounted too but has no CPU controller.
  void mount_v1(const std::string& group) const {
    write("proc/self/mountinfo",
          "31 25 0:27 " + group +
              " /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n32 25 0:28 " + group +
              " /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
              "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw");
  }
  void join(const std::string& groups) const { write("proc/self/cgroup", groups); }
  void limit_v2(const std::string& path, const std::string& limit) const {
    write("sys/fs/cgroup" + path + "/cpu.max", limit);
  }
  void limit_v1(const std::string& path, int quota) const {
    write("sys/fs/cgroup" + path + "/cpu.cfs_quota_us", std::to_string(quota));
    write("sys/fs/cgroup" + path + "/cpu.cfs_period_us", "100000");
  }
  std::optional<std::int64_t> cores() const { return os::cpu_quota_in_cores(root.path()); }

  const ScratchFolder root;
};

TEST_F(CpuQuota, IsTheTightestAmongTheAncestorsInV2) {
  mount_v2("/");
  join("0::/pods/pod:1/worker");
  limit_v2("/pods/pod:1/worker", "max 100000");
  limit_v2("/pods/other", "100000 100000");
  EXPECT_EQ(cores(), std::nullopt);
  limit_v2("/pods/pod:1/worker", "800000 100000");
  EXPECT_EQ(cores(), 8);
  limit_v2("/pods", "125000 50000");
  limit_v2("/pods/pod:1", "600000 100000");
  EXPECT_EQ(cores(), 3);
  limit_v2("/pods/pod:1", "1000 100000");
  EXPECT_EQ(cores(), 1);
}

TEST_F(CpuQuota, IsTheTightestAmongTheAncestorsInV1) {
  mount_v1("/");
  join("5:cpuset:/other\n3:cpu,cpuacct:/jobs/mine\n0::/other");
  limit_v1("/cpu,cpuacct", -1);
  limit_v1("/cpu,cpuacct/other", 100000);
  limit_v1("/cpuset/jobs", 100000);
  EXPECT_EQ(cores(), std::nullopt);
  limit_v1("/cpu,cpuacct/jobs", 400000);
  limit_v1("/cpu,cpuacct/jobs/mine", -1);
  EXPECT_EQ(cores(), 4);
}

TEST_F(CpuQuota, IsFoundInAContainersNamespace) {
  mount_v2("/");
  limit_v2("", "400000 100000");
  limit_v2("/service", "200000 100000");
  join("0::/");
  EXPECT_EQ(cores(), 4);
  join("0::/service");
  EXPECT_EQ(cores(), 2);
  join("0::/../elsewhere");
  EXPECT_EQ(cores(), std::nullopt);
  // This mount was made outside the namespace, so its /service is another group.
  mount_v2("/../..");
  join("0::/service");
  EXPECT_EQ(cores(), 4);
}

TEST_F(CpuQuota, IsFoundWhereOnlyAContainersGroupIsMounted) {
  mount_v1("/docker/ab");
  limit_v1("/cpu,cpuacct", 500000);
  limit_v1("/cpu,cpuacct/inner", 200000);
  join("3:cpu,cpuacct:/docker/ab");
  EXPECT_EQ(cores(), 5);
  join("3:cpu,cpuacct:/docker/ab/inner");
  EXPECT_EQ(cores(), 2);
  join("3:cpu,cpuacct:/docker/abc");
  EXPECT_EQ(cores(), std::nullopt);
}

TEST_F(CpuQuota, FollowsPathsThatMountinfoEscapes) {
  mount_v2("/a\\134x2db", "/my\\040groups");
  join("0::/a\\x2db/c d");
  write("my groups/c d/cpu.max", "300000 100000");
  EXPECT_EQ(cores(), 3);
}

TEST_F(CpuQuota, IsAbsentIfTheFilesAreMissingOrMakeNoSense) {
  EXPECT_EQ(cores(), std::nullopt);
  mount_v2("/");
  join("0::/");
  for (const char* limit : {"", "100000", "100000 0", "-5 100000", "much"}) {
    limit_v2("", limit);
    EXPECT_EQ(cores(), std::nullopt) << limit;
  }
  limit_v2("", "100000 100000");
  for (const char* groups : {"", "0", "0::", "0::relative"}) {
    join(groups);
    EXPECT_EQ(cores(), std::nullopt) << groups;
  }
  join("0::/");
  for (const char* mounts : {" - cgroup2 ", "1 2 3 \\ \\13 - cgroup2 none rw"}) {
    write("proc/self/mountinfo", mounts);
    EXPECT_EQ(cores(), std::nullopt) << mounts;
  }
}

}  // namespace
}  // namespace weft::test::cgroup_test
