// Downloads from a Hub that fails, cuts connections and damages what it sends.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <weft/io/files.h>
#include <weft/models/source.h>
#include <weft/ops.h>

#include "models/mock_server.h"
#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::hub_faults_test {
namespace {

using namespace models;
using Request = MockServer::Request;
using Answer = MockServer::Answer;
namespace fs = std::filesystem;

// The hashes are from sha256sum, `git hash-object` and sha1sum.
constexpr const char* weights = "the weights of a model";
constexpr const char* weights_sha256 =
    "5e2202d66fe5e1be93a8f3fe8598de64470b9855164b1d2d57d1fef9aeeda52c";
constexpr const char* settings = "{}";
constexpr const char* settings_git_sha1 = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
constexpr const char* settings_sha1 = "bf21a9e8fbc5a3846fb05b4fa0859e0917b2202f";

class FaultyHub : public testing::Test {
 public:
  using Fault = std::function<void(const Request&, Answer&)>;
  struct File {
    std::string content;
    std::string etag;
  };

  FaultyHub() {
    clear_variables();
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("HF_ENDPOINT", hub.url().c_str(), 1);
  }
  void TearDown() override { clear_variables(); }

  static void clear_variables() {
    for (const char* variable :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "http_proxy", "NO_PROXY"})
      unsetenv(variable);
  }

  /// The fault changes each right answer before it is sent.
  void set_fault(Fault next) {
    const std::lock_guard lock(mutex);
    fault = std::move(next);
  }
  void mend() { set_fault({}); }
  void answer_with(int status, const std::string& path_end = "") {
    set_fault([=](const Request& request, Answer& answer) {
      if (request.path.ends_with(path_end)) answer = {status};
    });
  }

  Answer right_answer(const Request& request) const {
    const std::string from = "X-Repo-Commit: " + commit + "\r\n";
    const auto found = files.find(request.path.substr(request.path.rfind('/') + 1));
    if (found == files.end()) return {404, from + "X-Error-Code: EntryNotFound\r\n"};
    const auto& [content, etag] = found->second;
    const std::string headers = from + "ETag: \"" + etag + "\"\r\n";
    const std::size_t range = request.whole.find("Range: bytes=");
    if (range == std::string::npos) return {200, headers, content};
    const std::size_t first = std::stoul(request.whole.substr(range + 13));
    return {206,
            headers + "Content-Range: bytes " + std::to_string(first) + '-' +
                std::to_string(content.size() - 1) + '/' + std::to_string(content.size()) + "\r\n",
            content.substr(first)};
  }

  /// As another client leaves it, with no record of the files that are absent.
  void put_in_cache(const std::string& file, const std::string& content) const {
    fs::create_directories(home / (folder + "refs"));
    fs::create_directories(home / snapshot);
    home.write(folder + "refs/main", commit);
    home.write(snapshot + file, content);
  }

  std::string fetched(const std::string& file) const {
    source.path(file);
    return home.read(snapshot + file);
  }

  bool was_token_sent() {
    const std::vector<Request> requests = hub.take_requests();
    EXPECT_FALSE(requests.empty());
    return std::ranges::any_of(requests, [](const Request& request) {
      return request.whole.find("secret") != std::string::npos;
    });
  }

  ScratchFolder home;
  const std::string commit = std::string(40, 'a');
  const std::string folder = "hub/models--owner--name/";
  const std::string snapshot = folder + "snapshots/" + commit + '/';
  const std::map<std::string, File> files = {
      {"large", {weights, weights_sha256}},
      {"model.safetensors", {weights, weights_sha256}},
      {"config.json", {settings, settings_git_sha1}},
      {"mirrored.json", {settings, settings_sha1}},
      {"generation_config.json", {settings, settings_git_sha1}},
      {"modules.json", {settings, settings_git_sha1}},
      {"sentence_bert_config.json", {settings, settings_git_sha1}},
      {"tokenizer.json", {settings, settings_git_sha1}},
      {"tokenizer_config.json", {settings, settings_git_sha1}},
      {"chat_template.jinja", {settings, settings_git_sha1}},
      {"empty", {"", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"}}};
  const Source source{"owner/name", {.retry_wait = {}}};
  std::mutex mutex;
  Fault fault;
  MockServer hub{[this](const Request& request) {
    Answer answer = right_answer(request);
    const std::lock_guard lock(mutex);
    if (fault) fault(request, answer);
    return answer;
  }};
};

TEST_F(FaultyHub, RetriesWhatMayPass) {
  for (const int status : {408, 429, 500, 502, 503, 504}) {
    fs::remove_all(home / folder);
    set_fault([status, count = 0](const Request&, Answer& answer) mutable {
      if (++count % 6 != 0) answer = {status};
    });
    EXPECT_EQ(fetched("large"), weights) << status;
  }
}

TEST_F(FaultyHub, GivesUpInTheEnd) {
  const auto tries_after = [&](const Answer& refusal) {
    set_fault([=](const Request&, Answer& answer) { answer = refusal; });
    EXPECT_TRUE(throws([&] { source.find("large"); }, ErrorKind::io, {"answers"}));
    return hub.take_requests().size();
  };
  EXPECT_EQ(tries_after({503}), 6U);
  EXPECT_EQ(tries_after({403}), 1U);
  EXPECT_EQ(tries_after({503, "Retry-After: 86400\r\n"}), 1U);
  EXPECT_EQ(tries_after({429, "RateLimit: \"resolvers\";r=0;t=86400\r\n"}), 1U);
  EXPECT_FALSE(fs::exists(home / folder));
}

TEST_F(FaultyHub, ResumesForAsLongAsBytesArrive) {
  set_fault([](const Request&, Answer& answer) { answer.missing_bytes = answer.body.size() - 1; });
  EXPECT_EQ(fetched("large"), weights);
  EXPECT_EQ(hub.take_requests().size(), 1 + std::string(weights).size());
}

TEST_F(FaultyHub, StartsAfreshIfTheRangeIsNotServed) {
  for (const Answer& second : {Answer{200, "", weights}, Answer{416},
                               Answer{206, "Content-Range: bytes 20-21/22\r\n", "el"}}) {
    fs::remove_all(home / folder);
    set_fault([=, count = 0](const Request&, Answer& answer) mutable {
      if (++count == 2) answer.missing_bytes = 10;
      if (count == 3) answer = second;
    });
    EXPECT_EQ(fetched("large"), weights) << second.status;
  }
}

TEST_F(FaultyHub, KeepsToTheCommitIfTheBranchMovesDuringADownload) {
  set_fault([](const Request& request, Answer& answer) {
    if (request.method == "GET" && request.path.ends_with("/main/large"))
      answer = {200, "X-Repo-Commit: " + std::string(40, 'b') + "\r\n", "newer"};
  });
  EXPECT_EQ(fetched("large"), weights);
}

TEST_F(FaultyHub, KeepsNothingThatIsDamaged) {
  for (const char* file : {"large", "config.json", "mirrored.json"}) {
    fs::remove_all(home / folder);
    set_fault([](const Request&, Answer& answer) { answer.body.back() = '?'; });
    EXPECT_TRUE(throws([&] { source.find(file); }, ErrorKind::io, {file, "checksum"}));
    set_fault([](const Request& request, Answer& answer) {
      if (request.method == "GET") answer.body += '?';
    });
    EXPECT_TRUE(throws([&] { source.find(file); }, ErrorKind::io, {file, "more came"}));
    EXPECT_TRUE(fs::is_empty(home / (folder + "blobs")));
    set_fault([count = 0](const Request&, Answer& answer) mutable {
      if (++count == 2) answer.body.back() = '?';
    });
    EXPECT_EQ(fetched(file), files.at(file).content);
  }
  EXPECT_EQ(fetched("empty"), "");
}

TEST_F(FaultyHub, ClearsAwayWhatAnEarlierDownloadLeft) {
  const std::string blobs = folder + "blobs/";
  fs::create_directories(home / blobs);
  home.write(blobs + weights_sha256, "the weights of a m????");
  home.write(blobs + "0123.weft.incomplete", "the");
  home.write(blobs + "python.0123.incomplete", "the");
  EXPECT_EQ(fetched("large"), weights);
  EXPECT_FALSE(fs::exists(home / (blobs + "0123.weft.incomplete")));
  EXPECT_TRUE(fs::exists(home / (blobs + "python.0123.incomplete")));
}

TEST_F(FaultyHub, DownloadsSideBySideWhereThereAreNoLocks) {
  fs::create_directories(home / (folder + ".weft.lock"));
  const auto download_too = [&](const Download&) { source.path("large"); };
  Source("owner/name", {.progress = download_too}).path("large");
  EXPECT_EQ(fetched("large"), weights);
}

TEST_F(FaultyHub, RemembersOnlyTheHubsOwnWordThatAFileIsAbsent) {
  source.path("large");
  answer_with(404);
  EXPECT_EQ(source.find("config.json"), std::nullopt);
  mend();
  EXPECT_EQ(fetched("config.json"), settings);
}

TEST_F(FaultyHub, FetchesTheOptionalFilesFirst) {
  for (const auto& [main, optional] : {std::pair("model.safetensors", "generation_config.json"),
                                       {"model.safetensors", "modules.json"},
                                       {"model.safetensors", "sentence_bert_config.json"},
                                       {"model.safetensors", "tokenizer_config.json"},
                                       {"tokenizer.json", "chat_template.jinja"},
                                       {"tokenizer.json", "tokenizer_config.json"}}) {
    fs::remove_all(home / folder);
    put_in_cache("config.json", settings);
    answer_with(503, optional);
    for (const char* file : {main, optional})
      EXPECT_TRUE(throws([&] { source.find(file); }, ErrorKind::io, {optional, "503"}));
    EXPECT_FALSE(fs::exists(home / (snapshot + main)));
    mend();
    source.path(main);
    EXPECT_EQ(home.read(snapshot + optional), settings);
  }
}

TEST_F(FaultyHub, UsesACachedModelWithoutWaiting) {
  put_in_cache("tokenizer.json", settings);
  put_in_cache("model.safetensors.index.json", R"({"weight_map": {"w": "one.safetensors"}})");
  save(home / (snapshot + "one.safetensors"), {{"w", ones({2})}});
  // 200 is the login page of a captive portal.
  for (const int status : {200, 401, 403, 429, 503}) {
    answer_with(status);
    EXPECT_EQ(source.find("generation_config.json"), std::nullopt);
    EXPECT_EQ(source.find("tokenizer_config.json"), std::nullopt);
    EXPECT_TRUE(source.weights().contains("w"));
    EXPECT_EQ(hub.take_requests().size(), 2U);
  }
  EXPECT_TRUE(throws([&] { source.path("config.json"); }, ErrorKind::io, {"config.json", "503"}));
  mend();
  EXPECT_NE(source.find("generation_config.json"), std::nullopt);
}

TEST_F(FaultyHub, MissesAFileThatTheCacheNames) {
  put_in_cache("model.safetensors.index.json", R"({"weight_map": {"w": "one.safetensors"}})");
  fs::create_symlink("../../blobs/deleted", home / (snapshot + "linked"));
  fs::create_directories(home / (folder + "trees"));
  home.write(folder + "trees/" + commit + ".json", R"({"files": {"listed": {"size": 1}}})");
  answer_with(503);
  for (const char* offline : {"0", "1"}) {
    setenv("HF_HUB_OFFLINE", offline, 1);
    EXPECT_TRUE(throws([&] { source.weights(); }, ErrorKind::io, {"one.safetensors"}));
    for (const char* file : {"linked", "listed"})
      EXPECT_TRUE(throws([&] { source.find(file); }, ErrorKind::io, {file}));
    EXPECT_EQ(source.find("unnamed"), std::nullopt);
  }
}

TEST_F(FaultyHub, SendsNoTokenOverPlainHttpToAnotherMachine) {
  // The mock is the proxy too, so these names are never looked up or reached.
  setenv("http_proxy", hub.url().c_str(), 1);
  setenv("HF_TOKEN", "secret", 1);
  for (const char* endpoint : {"http://hub.invalid", "hub.invalid", "http://127.0.0.1.invalid",
                               "http://localhost.invalid"}) {
    fs::remove_all(home / folder);
    setenv("HF_ENDPOINT", endpoint, 1);
    EXPECT_EQ(fetched("large"), weights);
    EXPECT_FALSE(was_token_sent()) << endpoint;
  }
  answer_with(401);
  EXPECT_TRUE(
      throws([&] { source.path("gated"); }, ErrorKind::io, {"token was not sent", "https"}));
}

TEST_F(FaultyHub, KeepsTheTokenFromProxiesAndRedirects) {
  // This one is reached directly, and sends on to a name that only the proxy serves.
  MockServer local([](const Request& request) {
    return Answer{307, "Location: http://hub.invalid" + request.path + "\r\n"};
  });
  unsetenv("no_proxy");
  setenv("http_proxy", hub.url().c_str(), 1);
  setenv("HF_ENDPOINT", local.url().c_str(), 1);
  setenv("HF_TOKEN", "secret", 1);
  EXPECT_EQ(fetched("large"), weights);
  EXPECT_NE(local.take_requests().at(0).whole.find("secret"), std::string::npos);
  EXPECT_FALSE(was_token_sent());
}

TEST_F(FaultyHub, SendsNoTokenIfThatIsSwitchedOff) {
  home.write("token", "secret");
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  source.path("large");
  setenv("HF_TOKEN", "secret", 1);
  source.path("config.json");
  EXPECT_FALSE(was_token_sent());
}

}  // namespace
}  // namespace weft::test::hub_faults_test
