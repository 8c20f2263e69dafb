#include <algorithm>
#include <atomic>

#include <weft/models/source.h>

#include "models/mock_server.h"
#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::hub_test {
namespace {

using namespace models;
namespace fs = std::filesystem;

/// Like the Hub, it serves small files itself, and sends for large ones to another host. A small
/// file holds the revision that it is from.
class Hub : public testing::Test {
 public:
  Hub() {
    for (const char* variable :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "http_proxy"})
      unsetenv(variable);
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("HF_ENDPOINT", (hub.url() + '/').c_str(), 1);
  }

  MockServer::Answer answer(const std::string& path) const {
    const std::string start = "/owner/name/resolve/";
    if (!path.starts_with(start)) return {401, "X-Error-Code: RepoNotFound\r\n"};
    const std::string revision =
        path.substr(start.size(), path.find('/', start.size()) - start.size());
    const std::string commit = revision == "main" ? std::string(40, newest) : revision;
    if (commit.size() != 40) return {404, "X-Error-Code: RevisionNotFound\r\n"};
    const std::string from = "X-Repo-Commit: " + commit + "\r\n";
    if (path.ends_with("/absent")) return {404, from + "X-Error-Code: EntryNotFound\r\n"};
    if (path.ends_with("/portal")) return {200, "ETag: \"../../x\"\r\n" + from, "<html>"};
    if (path.ends_with("/large")) {
      return {302, from + "X-Linked-ETag: \"big\"\r\nX-Linked-Size: 9000\r\nLocation: " +
                       storage.url() + "/blob\r\n"};
    }
    return {200, from + "ETag: W/\"" + std::to_string(std::hash<std::string>()(path)) + "\"\r\n",
            commit};
  }

  std::string cached(const std::string& file) const {
    return home.read("hub/models--owner--name/" + file);
  }

  ScratchFolder home;
  std::atomic<char> newest = 'a';
  std::atomic<std::size_t> lost_bytes = 0;
  MockServer storage{[this](const auto&) {
    return MockServer::Answer{200, "", std::string(9000, 'x'), lost_bytes};
  }};
  MockServer hub{[this](const auto& request) { return answer(request.path); }};
  const std::string first = std::string(40, 'a');
  const std::string name = "owner/name";
};

TEST_F(Hub, FillsTheStandardCacheAndThenAsksNoMore) {
  std::vector<Download> reports;
  const Source source(name,
                      {.progress = [&](const Download& download) { reports.push_back(download); }});
  const std::string path = source.path("sub/large");
  EXPECT_EQ(path, home / ("hub/models--owner--name/snapshots/" + first + "/sub/large"));
  EXPECT_EQ(fs::read_symlink(path), "../../../blobs/big");
  EXPECT_EQ(cached("blobs/big"), std::string(9000, 'x'));
  EXPECT_EQ(cached("refs/main"), first);
  ASSERT_GE(reports.size(), 2U);
  EXPECT_EQ(reports[0].total_bytes, 9000);
  EXPECT_TRUE(reports.back().is_done);
  EXPECT_EQ(source.find("absent"), std::nullopt);

  hub.take_requests();
  EXPECT_EQ(Source(name).path("sub/large"), path);
  EXPECT_EQ(Source(name).find("absent"), std::nullopt);
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  home.write("token", "stored\r\n");
  Source(name).path("small");
  EXPECT_NE(hub.take_requests().at(0).whole.find("Authorization: Bearer stored\r\n"),
            std::string::npos);
  setenv("HF_TOKEN", "secret", 1);
  Source(name).path("large");
  EXPECT_NE(hub.take_requests().at(1).whole.find("Authorization: Bearer secret\r\n"),
            std::string::npos);
  EXPECT_EQ(storage.take_requests().at(0).whole.find("secret"), std::string::npos);
  setenv("HF_TOKEN", "a\r\nInjected: 1", 1);
  EXPECT_TRUE(throws([&] { Source(name).path("other"); }, ErrorKind::argument, {"token"}));
}

TEST_F(Hub, LeavesNoPartOfAFile) {
  const auto is_clean = [&] {
    return fs::is_empty(home / "hub/models--owner--name/blobs") &&
           !fs::exists(home / "hub/models--owner--name/snapshots");
  };
  lost_bytes = 100;
  EXPECT_TRUE(throws([&] { Source(name, {.retry_wait = {}}).path("large"); }, ErrorKind::io,
                     {"cannot fetch", "large"}));
  EXPECT_TRUE(is_clean());
  lost_bytes = 0;
  EXPECT_THROW(Source(name, {.progress = [](const Download&) { throw std::logic_error("stop"); }})
                   .path("large"),
               std::logic_error);
  EXPECT_TRUE(is_clean());
  EXPECT_EQ(fs::file_size(Source(name).path("large")), 9000U);
}

TEST_F(Hub, FetchesOnceForCallersAtTheSameTime) {
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers)
      caller = std::jthread([&] { EXPECT_EQ(fs::file_size(Source(name).path("large")), 9000U); });
  }
  EXPECT_EQ(storage.take_requests().size(), 1U);
}

TEST_F(Hub, TakesAllFilesFromOneCommit) {
  Source(name).path("one");
  newest = 'b';
  Source(name).path("two");
  EXPECT_EQ(cached("snapshots/" + first + "/two"), first);
  const std::string second(40, 'b');
  Source(name, {.revision = second}).path("two");
  EXPECT_EQ(cached("snapshots/" + second + "/two"), second);
}

TEST_F(Hub, UsesOnlyTheCacheWhenOffline) {
  const std::string path = Source(name).path("small");
  hub.take_requests();
  setenv("HF_HUB_OFFLINE", "True", 1);
  EXPECT_EQ(Source(name).path("small"), path);
  EXPECT_TRUE(
      throws([&] { Source(name).path("large"); }, ErrorKind::io, {"large", "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(Hub, KeepsNamesAsText) {
  Source(name).path("a b?#é");
  EXPECT_EQ(hub.take_requests().at(0).path, "/owner/name/resolve/main/a%20b%3F%23%C3%A9");
  hub.take_requests();
  for (const char* bad : {"", "../up", "a/b/c", "/no/folder", "a b", "a/b?c"}) {
    EXPECT_TRUE(throws([&] { Source{bad}; }, ErrorKind::io, {"neither a folder"})) << bad;
  }
  EXPECT_TRUE(throws([&] { Source(name).find("../up"); }, ErrorKind::argument, {"../up"}));
  EXPECT_TRUE(
      throws([&] { Source(name, {.revision = "../up"}); }, ErrorKind::argument, {"revision"}));
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(Hub, SaysWhyAModelCannotBeHad) {
  EXPECT_TRUE(throws([] { Source("owner/other").path("small"); }, ErrorKind::io,
                     {"owner/other", "401", "HF_TOKEN"}));
  EXPECT_TRUE(throws([&] { Source(name, {.revision = "v9"}).path("small"); }, ErrorKind::io,
                     {"no revision 'v9'"}));
  EXPECT_TRUE(throws([&] { Source(name).path("portal"); }, ErrorKind::io, {"no Hugging Face Hub"}));
  EXPECT_TRUE(throws([&] { Source{home.write("model.onnx", "ONNX")}; }, ErrorKind::argument,
                     {"is a file", "ONNX"}));
  EXPECT_TRUE(throws([&] { Source(home.path()).weights(); }, ErrorKind::io,
                     {"no model.safetensors", "ONNX"}));
}

}  // namespace
}  // namespace weft::test::hub_test
