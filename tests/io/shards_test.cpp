#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <thread>

#include <weft/io/files.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::shards_test {
namespace {

namespace fs = std::filesystem;
using FileNames = std::set<std::string>;

class Shards : public testing::Test {
 public:
  /// A shard for each tensor, all of which hold `value`. The last has `last_size` elements.
  void save_set(int value, int count, std::int64_t last_size = 1) const {
    StateDict tensors;
    for (int i = 0; i < count; ++i)
      tensors[std::to_string(i)] = full({i + 1 == count ? last_size : 1}, value);
    save(path, tensors, {.max_shard_bytes = 1});
  }

  std::set<double> loaded_values() const {
    std::set<double> values;
    for (const auto& entry : load(path)) values.insert(entry.second.select(0, 0).item());
    return values;
  }

  FileNames files() const {
    FileNames names;
    for (const auto& entry : fs::directory_iterator(folder.path()))
      names.insert(entry.path().filename());
    return names;
  }

  /// Saves in a child process whose last shard is past the size limit. Returns its status.
  int save_past_size_limit(int count, void (*on_signal)(int)) const {
    const pid_t child = fork();
    if (child == 0) {
      const rlimit no_core = {0, 0};
      const rlimit small = {1000, 1000};
      setrlimit(RLIMIT_CORE, &no_core);
      setrlimit(RLIMIT_FSIZE, &small);
      std::signal(SIGXFSZ, on_signal);
      _exit(throws([&] { save_set(2, count, 1000); }, ErrorKind::io, {"cannot write"}) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  ScratchFolder folder;
  std::string path = folder / "m.safetensors.index.json";
  const FileNames two_shards = {"m.safetensors.index.json", "m-00001-of-00002.safetensors",
                                "m-00002-of-00002.safetensors"};
};

TEST_F(Shards, ASaveLeavesTheUsualNamesAndOtherSetsAlone) {
  FileNames expected = two_shards;
  for (const char* other : {"m-2-00001-of-00001.safetensors", "m-00001-of-00002.safetensors.old"}) {
    folder.write(other, "");
    expected.insert(other);
  }
  save_set(1, 3);
  for (const int value : {2, 3}) {
    save_set(value, 2);
    EXPECT_EQ(files(), expected);
    EXPECT_EQ(loaded_values(), std::set<double>{1.0 * value});
  }
}

TEST_F(Shards, AFailedSaveLeavesTheOldSetAndALaterOneClearsAKilledOne) {
  save_set(1, 2);
  for (const int count : {2, 3}) {
    EXPECT_EQ(save_past_size_limit(count, SIG_IGN), 0);
    EXPECT_EQ(files(), two_shards);
    EXPECT_TRUE(WIFSIGNALED(save_past_size_limit(count, SIG_DFL)));
    EXPECT_EQ(loaded_values(), std::set<double>{1});
    save_set(1, 2);
    EXPECT_EQ(files(), two_shards);
  }
}

TEST_F(Shards, ALoadDuringASaveOrAfterAKillGivesOneWholeSet) {
  save_set(0, 8);
  for (int round = 1; round <= 12; ++round) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      try {
        for (int value = 1; value < 100; ++value) save_set(100 * round + value, 8);
      } catch (const std::exception&) {
        _exit(1);
      }
      _exit(0);
    }
    // Each round lets the child get a little further.
    for (int loads = 0; loads < 3 * round; ++loads)
      EXPECT_NO_THROW(EXPECT_EQ(loaded_values().size(), 1U));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    EXPECT_EQ(loaded_values().size(), 1U);
  }
  save_set(0, 2);
  EXPECT_EQ(files(), two_shards);
}

TEST_F(Shards, KeepsASetWhoseIndexWasRenamed) {
  save_set(1, 3);
  const std::string best = folder / "best.safetensors.index.json";
  fs::rename(path, best);
  save_set(2, 2);
  EXPECT_EQ(load(best).at("2").item(), 1);
  EXPECT_EQ(loaded_values(), std::set<double>{2});
}

TEST_F(Shards, SavesAtOnceLeaveOneWholeSet) {
  const auto save_often = [&](int value) {
    for (int i = 0; i < 5; ++i) save_set(value, 2);
  };
  std::thread other(save_often, 1);
  save_often(2);
  other.join();
  EXPECT_EQ(loaded_values().size(), 1U);
  EXPECT_EQ(files(), two_shards);
}

TEST_F(Shards, KeepTheirLinksAndPermissions) {
  save_set(1, 2);
  const std::string linked = folder / "m-00001-of-00002.safetensors";
  const std::string hidden = folder / "m-00002-of-00002.safetensors";
  fs::rename(linked, folder / "elsewhere");
  fs::create_symlink("elsewhere", linked);
  fs::permissions(hidden, fs::perms::owner_read | fs::perms::group_read);
  save_set(2, 2);
  EXPECT_EQ(loaded_values(), std::set<double>{2});
  EXPECT_TRUE(fs::is_symlink(linked));
  EXPECT_EQ(fs::status(hidden).permissions(), fs::perms::owner_read | fs::perms::group_read);
}

TEST_F(Shards, MayBeMoreThanTheFilesThatCanBeOpen) {
  rlimit before = {};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  EXPECT_NO_THROW({
    save_set(1, 80);
    EXPECT_EQ(load(path).size(), 80U);
    EXPECT_EQ(load(path, {.mmap = true}).size(), 80U);
    EXPECT_EQ(inspect(path).tensors.size(), 80U);
  });
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(Shards, AnIndexThatCouldNotBeReadIsNotWritten) {
  EXPECT_TRUE(throws([&] { save(folder / "a\\b.safetensors.index.json", {{"x", ones({1})}}); },
                     ErrorKind::argument, {"could not be read again"}));
  EXPECT_EQ(folder.file_count(), 0);
}

}  // namespace
}  // namespace weft::test::shards_test
