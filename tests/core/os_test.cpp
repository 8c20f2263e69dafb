#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <weft/encoding.h>
#include <weft/os.h>

#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::os_test {
namespace {

using std::filesystem::perms;

void write_atomically(const std::string& path, std::string_view bytes,
                      const os::AtomicFileOptions& options = {}) {
  os::AtomicFile file(path, options);
  file.write(bytes);
  file.commit();
}

bool can_be_locked(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY);
  const bool is_free = ::flock(descriptor, LOCK_EX | LOCK_NB) == 0;
  ::close(descriptor);
  return is_free;
}

TEST(Os, KnowsTheProcessAndItsUser) {
  EXPECT_EQ(os::process_id(), ::getpid());
  EXPECT_EQ(os::user_id(), std::int64_t{::getuid()});
}

TEST(Os, TellsATerminalFromAFile) {
  std::FILE* file = std::tmpfile();
  ASSERT_NE(file, nullptr);
  EXPECT_FALSE(os::is_terminal(file));
  std::fclose(file);

  std::FILE* terminal = ::fdopen(::posix_openpt(O_RDWR | O_NOCTTY), "r+");
  if (!terminal) GTEST_SKIP() << "the system has no pseudo-terminals";
  EXPECT_TRUE(os::is_terminal(terminal));
  std::fclose(terminal);
}

TEST(Os, CallsOnlyWhatExistsWritable) {
  const ScratchFolder folder;
  EXPECT_TRUE(os::is_writable(folder.path()));
  EXPECT_FALSE(os::is_writable(folder / "absent"));
}

TEST(Os, ReadsAFileUpToALimit) {
  const ScratchFolder folder;
  const std::string content("one\0two", 7);
  const std::string path = folder.write("file", content);
  EXPECT_EQ(os::read_file(path, UINT64_MAX), content);
  EXPECT_EQ(os::read_file(path, 3), "one");
  EXPECT_EQ(os::read_file(folder.write("empty", ""), 3), "");
}

TEST(Os, SaysWhyAFileCannotBeRead) {
  const ScratchFolder folder;
  EXPECT_TRUE(throws([&] { os::read_file(folder / "absent", 1); }, ErrorKind::io,
                     {"cannot read", "absent", "No such file"}));
  EXPECT_TRUE(throws([&] { os::read_file(folder.path(), 1); }, ErrorKind::io, {"a folder"}));
  EXPECT_TRUE(
      throws([] { os::read_file(std::string("a\0b", 3), 1); }, ErrorKind::io, {"zero byte"}));
}

TEST(FileLock, ExcludesOthersWhileItLives) {
  const ScratchFolder folder;
  {
    const os::FileLock lock(folder / "lock");
    EXPECT_EQ(folder.file_count(), 1);
    EXPECT_FALSE(can_be_locked(folder / "lock"));
  }
  EXPECT_TRUE(can_be_locked(folder / "lock"));
  EXPECT_TRUE(throws([&] { const os::FileLock lock(folder / "absent/lock"); }, ErrorKind::io,
                     {"cannot write", "absent/lock"}));
}

TEST(AtomicFile, ReplacesTheOldContentOnlyWhenCommitted) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  os::AtomicFile(path).write("abandoned");
  EXPECT_EQ(folder.file_count(), 1);

  os::AtomicFile file(path);
  file.write("ne");
  file.write("w");
  EXPECT_EQ(folder.read("file"), "old");
  file.commit();
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(AtomicFile, WritesThroughALinkUnlessToldToReplaceIt) {
  const ScratchFolder folder;
  std::filesystem::create_symlink(folder.write("file", "old"), folder / "link");
  write_atomically(folder / "link", "through");
  write_atomically(folder / "link", "instead", {.respect_existing = false});
  EXPECT_EQ(folder.read("file"), "through");
  EXPECT_EQ(folder.read("link"), "instead");
}

TEST(AtomicFile, MakesAFilePrivateAndKeepsItSo) {
  const ScratchFolder folder;
  const std::string path = folder / "file";
  write_atomically(path, "one", {.is_private = true, .is_durable = false});
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
  write_atomically(path, "two");
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
}

TEST(AtomicFile, ReplacesALeftoverTemporaryFile) {
  const ScratchFolder folder;
  write_atomically(folder / "file", "new", {.temporary = folder.write("part", "a long leftover")});
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(ByteOrderMark, IsDroppedOnlyWhenWholeAndAtTheStart) {
  EXPECT_EQ(without_byte_order_mark("\xef\xbb\xbftext"), "text");
  EXPECT_EQ(without_byte_order_mark("\xef\xbb\xbf"), "");
  for (const std::string_view text : {"", "text", "\xef\xbb", " \xef\xbb\xbf"}) {
    EXPECT_EQ(without_byte_order_mark(text), text);
  }
}

TEST(ByteOrderMark, ShowsUtf16InEitherOrder) {
  EXPECT_TRUE(is_utf16("\xff\xfet"));
  EXPECT_TRUE(is_utf16("\xfe\xff"));
  EXPECT_FALSE(is_utf16("\xef\xbb\xbftext"));
  EXPECT_FALSE(is_utf16("\xff"));
}

}  // namespace
}  // namespace weft::test::os_test
