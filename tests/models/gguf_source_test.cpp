#include <weft/models/source.h>

#include <atomic>
#include <map>

#include "../../models/reading/gguf_settings.h"
#include "models/mock_server.h"
#include "support/expect.h"
#include "support/gguf_bytes.h"
#include "support/scratch_folder.h"

namespace weft::test::gguf_source_test {
namespace {

using namespace models;
namespace fs = std::filesystem;
using G = GgufBytes;

/// A repository of GGUF files, in which each file holds its own name.
class GgufHub : public testing::Test {
 public:
  GgufHub() {
    for (const char* variable : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE",
                                 "HF_TOKEN", "HF_TOKEN_PATH", "http_proxy"})
      unsetenv(variable);
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("HF_ENDPOINT", hub.url().c_str(), 1);
  }
  ~GgufHub() override { unsetenv("HF_HUB_OFFLINE"); }

  static std::map<std::string, std::string> make_files() {
    std::map<std::string, std::string> made = {{"README.md", "Q4_K_M"}};
    const auto add = [&](const std::string& file, G content) {
      content.key("file", G::text, G::text_of(file));
      made[file] = content.tensor(file, {32, 1}, G::q8_0_tensor, q8_0_block(0)).str();
    };
    for (const char* file :
         {"M-1B-Q4_K_M.gguf", "M-1B-Q4_K_M-imat.gguf", "M-1B-Q4_K.gguf", "M-1B-BF16.gguf",
          "M-1B.f16.gguf", "mmproj-M-F16.gguf", "mmproj-M-F32.gguf", "old/m_iq4_nl.gguf",
          "a-Q6_K.gguf", "b-Q6_K.gguf"})
      add(file, {});
    add("Q8_0/M-00001-of-00002.gguf", G().part(0, 2, 2));
    add("Q8_0/M-00002-of-00002.gguf", G().part(1, 2, 2));
    add("M-Q2_K-00001-of-00002.gguf", G().part(0, 2, 2));
    return made;
  }

  MockServer::Answer answer(const std::string& path) const {
    if (is_down) return {503};
    const std::string api = "/api/models/owner/repo/revision/";
    const std::string resolve = "/owner/repo/resolve/";
    if (!path.starts_with(api) && !path.starts_with(resolve))
      return {401, "X-Error-Code: RepoNotFound\r\n"};
    const std::string rest = path.substr((path.starts_with(api) ? api : resolve).size());
    const std::string revision = rest.substr(0, rest.find('/'));
    const std::string commit = revision == "main" ? std::string(40, newest) : revision;
    if (commit.size() != 40) return {404, "X-Error-Code: RevisionNotFound\r\n"};
    if (path.starts_with(api)) {
      if (is_portal) return {200, "", "<html>"};
      std::string siblings = R"({"rfilename": "../up-Q5_0.gguf"})";
      if (commit[0] == 'b') siblings += R"(, {"rfilename": "M-1B-Q3_K.gguf"})";
      for (const auto& file : files) siblings += R"(, {"rfilename": ")" + file.first + "\"}";
      return {200, "", R"({"sha": ")" + commit + R"(", "siblings": [)" + siblings + "]}"};
    }
    const std::string from = "X-Repo-Commit: " + commit + "\r\n";
    const auto file = files.find(rest.substr(revision.size() + 1));
    if (file == files.end()) return {404, from + "X-Error-Code: EntryNotFound\r\n"};
    return {200, from + "ETag: \"" + std::to_string(std::distance(files.begin(), file)) + "\"\r\n",
            file->second};
  }

  static Source tagged(const std::string& tag) { return {"owner/repo:" + tag, {.retry_wait = {}}}; }
  static std::string file_of(const Source& source) {
    return std::get<std::string>(source.gguf_header()->metadata.at("file"));
  }
  void forget_the_list() const { fs::remove_all(home / "hub/models--owner--repo/.weft.gguf"); }

  const std::map<std::string, std::string> files = make_files();
  ScratchFolder home;
  std::atomic<char> newest = 'a';
  std::atomic<bool> is_down = false;
  std::atomic<bool> is_portal = false;
  MockServer hub{[this](const auto& request) { return answer(request.path); }};
};

TEST_F(GgufHub, ATagIsWholeWordsOfAName) {
  for (const auto& [tag, file] : {std::pair{"Q4_K_M", "M-1B-Q4_K_M.gguf"},
                                  {"q4_k_m", "M-1B-Q4_K_M.gguf"},
                                  {"Q4_K_M-imat", "M-1B-Q4_K_M-imat.gguf"},
                                  {"Q4_K", "M-1B-Q4_K.gguf"},
                                  {"F16", "M-1B.f16.gguf"},
                                  {"bf16", "M-1B-BF16.gguf"},
                                  {"IQ4_NL", "old/m_iq4_nl.gguf"},
                                  {"b-Q6_K", "b-Q6_K.gguf"},
                                  {"a-Q6_K.gguf", "a-Q6_K.gguf"},
                                  {"M_IQ4_NL.gguf", "old/m_iq4_nl.gguf"},
                                  {"mmproj-M-F32.gguf", "mmproj-M-F32.gguf"}})
    EXPECT_EQ(file_of(tagged(tag)), file) << tag;
}

TEST_F(GgufHub, ListsTheChoices) {
  for (const char* tag : {"Q9", "Q4", "K_M", "Q4_NL", "F32", "", "00001", "other.gguf"}) {
    EXPECT_TRUE(throws([&] { tagged(tag).gguf_path(); }, ErrorKind::argument,
                       {"no GGUF file for", "BF16, ", "Q4_K, Q4_K_M, ", "a-Q6_K.gguf, "}))
        << tag;
  }
  EXPECT_TRUE(throws([] { tagged("Q6_K").gguf_path(); }, ErrorKind::argument,
                     {"several", "a-Q6_K.gguf, b-Q6_K.gguf"}));
  EXPECT_TRUE(throws([] { Source("owner/repo").path("config.json"); }, ErrorKind::io,
                     {"no config.json", "'owner/repo:TAG'", "Q4_K_M"}));
  for (const MockServer::Request& request : hub.take_requests())
    EXPECT_FALSE(request.method == "GET" && request.path.ends_with(".gguf")) << request.path;
}

TEST_F(GgufHub, FetchesAllPartsAndThenAsksNoMore) {
  const std::string first = home / ("hub/models--owner--repo/snapshots/" + std::string(40, 'a') +
                                    "/Q8_0/M-00001-of-00002.gguf");
  EXPECT_EQ(tagged("Q8_0").gguf_path(), first);
  hub.take_requests();
  EXPECT_EQ(tagged("Q8_0").gguf_weights().size(), 2U);
  EXPECT_EQ(tagged("Q8_0/M-00002-of-00002.gguf").gguf_path(), first);
  EXPECT_TRUE(hub.take_requests().empty());
  EXPECT_TRUE(
      throws([] { tagged("Q2_K").gguf_path(); }, ErrorKind::io, {"no M-Q2_K-00002-of-00002.gguf"}));
}

TEST_F(GgufHub, UsesTheCacheWhenOfflineOrWhileTheHubFails) {
  const std::optional<std::string> path = tagged("Q4_K").gguf_path();
  for (const bool has_list : {true, false}) {
    if (!has_list) forget_the_list();
    hub.take_requests();
    setenv("HF_HUB_OFFLINE", "1", 1);
    EXPECT_EQ(tagged("Q4_K").gguf_path(), path);
    EXPECT_TRUE(throws([] { tagged("BF16").gguf_path(); }, ErrorKind::io, {"BF16", "OFFLINE"}));
    EXPECT_TRUE(hub.take_requests().empty());
  }
  unsetenv("HF_HUB_OFFLINE");
  is_down = true;
  EXPECT_EQ(tagged("Q4_K").gguf_path(), path);
  EXPECT_EQ(hub.take_requests().size(), 1U);
  EXPECT_TRUE(throws([] { tagged("BF16").gguf_path(); }, ErrorKind::io, {"list of files", "503"}));
  EXPECT_EQ(hub.take_requests().size(), 6U);
}

TEST_F(GgufHub, ChoosesAmongTheFilesOfTheCachedCommit) {
  tagged("Q4_K").gguf_path();
  forget_the_list();
  newest = 'b';
  EXPECT_TRUE(throws([] { tagged("Q3_K").gguf_path(); }, ErrorKind::argument, {"no GGUF file"}));
  EXPECT_NE(tagged("BF16").gguf_path()->find(std::string(40, 'a')), std::string::npos);
}

TEST_F(GgufHub, SaysWhyThereIsNoList) {
  EXPECT_TRUE(
      throws([] { Source("owner/other:Q4_K").gguf_path(); }, ErrorKind::io, {"401", "HF_TOKEN"}));
  EXPECT_TRUE(throws([] { Source("owner/repo:Q4_K", {.revision = "v9"}).gguf_path(); },
                     ErrorKind::io, {"no revision 'v9'"}));
  is_portal = true;
  EXPECT_TRUE(throws([] { tagged("Q4_K").gguf_path(); }, ErrorKind::io, {"HTML page"}));
  EXPECT_EQ(file_of(tagged("M-1B-Q4_K.gguf")), "M-1B-Q4_K.gguf");
}

TEST_F(GgufHub, NoNameLeadsOutOfTheModel) {
  for (const char* tag : {"../up.gguf", "/up.gguf", "Q5_0"})
    EXPECT_TRUE(
        throws([&] { tagged(tag).gguf_path(); }, ErrorKind::argument, {"cannot be the name"}));
}

TEST_F(GgufHub, AFolderTakesTagsToo) {
  const ScratchFolder folder;
  for (const auto& [file, content] : files) {
    fs::create_directories(fs::path(folder / file).parent_path());
    folder.write(file, content);
  }
  EXPECT_EQ(file_of(folder.path() + ":q4_k"), "M-1B-Q4_K.gguf");
  EXPECT_EQ(Source(folder.path() + ":Q8_0").gguf_weights().size(), 2U);
  const Source plain(folder.path());
  EXPECT_EQ(plain.gguf_path(), std::nullopt);
  EXPECT_EQ(plain.gguf_header(), nullptr);
  EXPECT_TRUE(throws([&] { plain.gguf_weights(); }, ErrorKind::argument, {"not a GGUF file"}));
  EXPECT_TRUE(throws([&] { plain.weights(); }, ErrorKind::io, {":TAG", "Q4_K_M"}));
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(GgufHub, AFileIsKnownByItsContentOrItsExtension) {
  for (const char* name : {"model.gguf", "sha256-0f", "a:b.gguf"}) {
    const Source source(home.write(name, small_gguf().str()));
    const Source copy = source;  // NOLINT(performance-unnecessary-copy-initialization)
    EXPECT_EQ(source.gguf_path(), home / name);
    EXPECT_EQ(source.gguf_header(), copy.gguf_header());
    EXPECT_EQ(source.find("config.json"), std::nullopt);
    EXPECT_TRUE(throws([&] { source.path("config.json"); }, ErrorKind::unsupported, {"is a GGUF"}));
    EXPECT_TRUE(throws([&] { source.weights(); }, ErrorKind::unsupported, {"is a GGUF"}));
    EXPECT_TRUE(source.gguf_weights().at(0).weight.is_interleaved());
    EXPECT_FALSE(Source(home / name, {.mmap = true}).gguf_weights().at(0).weight.is_interleaved());
  }
  EXPECT_TRUE(throws([&] { Source(home.write("page.gguf", "<html></html>")).gguf_header(); },
                     ErrorKind::format, {"HTML page"}));
  EXPECT_TRUE(throws([] { Source{"models/typo.gguf"}; }, ErrorKind::io, {"no file"}));
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST(GgufSettings, GivesTypedValuesAndNamesWhatIsWrong) {
  gguf::Header header;
  header.metadata = {{"a.count", std::uint16_t{7}},
                     {"a.huge", ~std::uint64_t{0}},
                     {"a.scale", 0.5F},
                     {"name", std::string("x")},
                     {"on", true},
                     {"ids", std::vector<std::int8_t>{-1, 2}},
                     {"empty", std::vector<float>{}},
                     {"words", std::vector<std::string>{"p", "q"}}};
  header.skipped_keys = {"nested"};
  const GgufSettings all(std::make_shared<const gguf::Header>(header), "m.gguf");
  EXPECT_EQ(all["a"]["count"].integer(1, 7), 7);
  EXPECT_EQ(all["a.other"].or_else(all["a.count"]).number(), 7);
  EXPECT_EQ(all["a.other"].integer(1, 7, 3), 3);
  EXPECT_EQ(all["a.scale"].positive(), 0.5);
  EXPECT_EQ(all["name"].text("y"), "x");
  EXPECT_TRUE(all["on"].flag(false));
  EXPECT_EQ(all["ids"].integers(-1, 2), (std::vector<std::int64_t>{-1, 2}));
  EXPECT_EQ(all["ids"].numbers(), (std::vector<double>{-1, 2}));
  EXPECT_EQ(all["words"].texts().at(1), "q");
  EXPECT_TRUE(all["words"].is_list() && !all["name"].is_list());
  EXPECT_TRUE(all["empty"].texts().empty() && all["other"].flags().empty());

  const auto refuses = [](const std::function<void()>& call, std::string_view phrase) {
    return throws(call, ErrorKind::format, {"'m.gguf': ", phrase});
  };
  EXPECT_TRUE(refuses([&] { all["a"]["count"].integer(1, 6); }, "a.count is 7, and should be"));
  EXPECT_TRUE(refuses([&] { all["a.huge"].integer(-1, 1); }, "18446744073709551615"));
  EXPECT_TRUE(refuses([&] { all["a.scale"].integer(0, 1); }, "whole number"));
  EXPECT_TRUE(refuses([&] { all["a.other"].number(); }, "a.other is missing"));
  EXPECT_TRUE(refuses([&] { all["on"].number(1); }, "on is true"));
  EXPECT_TRUE(refuses([&] { all["ids"].integers(0, 2); }, "ids is [-1, 2]"));
  EXPECT_TRUE(refuses([&] { all["name"].texts(); }, "list of texts"));
  EXPECT_TRUE(refuses([&] { all["nested"].integer(0, 1, 0); }, "a list of lists"));
}

}  // namespace
}  // namespace weft::test::gguf_source_test
