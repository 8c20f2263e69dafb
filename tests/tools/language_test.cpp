// The weft program's commands that generate, chat and measure perplexity.

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include <weft/models.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/run_program.h"
#include "support/tiny_models.h"
#include "tools/refusal.h"

namespace weft::test::language_test {
namespace {

using namespace models;

/// A shell command with a pseudo-terminal as its controlling terminal, and a user who types there.
class Terminal {
 public:
  explicit Terminal(const std::string& command)
      : master_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
    if (master_ < 0 || grantpt(master_) != 0 || unlockpt(master_) != 0)
      throw std::runtime_error("cannot make a pseudo-terminal");
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, ptsname(master_), O_RDWR, 0);
    for (const int output : {1, 2}) posix_spawn_file_actions_adddup2(&files, 0, output);
    // This process may have been started with the signal ignored.
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &interrupt);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    std::array<std::string, 3> words = {"sh", "-c", "exec " + command};
    const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
    const int error = posix_spawnp(&child_, "sh", &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw std::runtime_error("cannot start " + command);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    if (child_ != 0) {
      kill(child_, SIGKILL);
      wait_for_end();
    }
    close(master_);
  }

  void type(std::string_view keys) const {
    EXPECT_EQ(write(master_, keys.data(), keys.size()), std::ssize(keys));
  }
  /// Reads until the phrase has come, and forgets all up to there.
  testing::AssertionResult shows(std::string_view phrase) {
    constexpr int patience_ms = 20'000;
    while (screen_.find(phrase) == std::string::npos) {
      pollfd waiting = {master_, POLLIN, 0};
      std::array<char, 4096> bytes = {};
      const ssize_t count =
          poll(&waiting, 1, patience_ms) == 1 ? read(master_, bytes.data(), bytes.size()) : 0;
      if (count <= 0) return testing::AssertionFailure() << "it shows only " << screen_;
      screen_.append(bytes.data(), count);
    }
    screen_.erase(0, screen_.find(phrase) + phrase.size());
    return testing::AssertionSuccess();
  }
  /// Waits until the program has a handler for Ctrl-C, which `weft chat` has only while it answers.
  void wait_until_busy() const {
    for (std::uint64_t caught = 0; (caught >> (SIGINT - 1) & 1) == 0; std::this_thread::yield()) {
      std::ifstream status("/proc/" + std::to_string(child_) + "/status");
      for (std::string word; status >> word;) {
        ASSERT_NE(word, "(zombie)");
        if (word == "SigCgt:") status >> std::hex >> caught;
      }
    }
  }
  /// The exit status, or minus the signal.
  int wait_for_end() {
    int status = 0;
    waitpid(std::exchange(child_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

 private:
  int master_;
  pid_t child_ = 0;
  std::string screen_;
};

class Language : public testing::Test {
 public:
  Language() { model.write("chat_template.jinja", turns); }

  Outcome weft(const std::string& arguments) const {
    return run_program(model, "HF_HUB_OFFLINE=1 HF_HOME=none", WEFT_PROGRAM, arguments);
  }
  std::string continuation_of(const std::string& text, std::int64_t count) const {
    return tokenizer.decode(decoder.generate(tokenizer.encode(text), {.max_tokens = count}));
  }

  static constexpr const char* turns =
      "{% for m in messages %}{{ m.role[0] }}{{ m.content }}<end>{% endfor %}"
      "{% if enable_thinking is false %}!{% endif %}";
  PatchedModel model{"gpt2"};
  Decoder decoder{tiny("gpt2")};
  Tokenizer tokenizer{tiny("gpt2")};
};

/// A model that answers anything with "w" for as long as a test could wait.
class Endless : public PatchedModel {
 public:
  Endless() : PatchedModel("llama", "config.json", R"({"max_position_embeddings": 1000000})") {
    write("chat_template.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}");
    // A large bias in the first feature outweighs the rest of the state, and only "w" reads that.
    StateDict weights = load(*this / "model.safetensors");
    weights.at("model.layers.1.mlp.down_proj.bias")(0).fill_(1000);
    weights.at("model.norm.weight").fill_(1);
    weights.at("lm_head.weight").fill_(0);
    weights.at("lm_head.weight")(Tokenizer(path()).token_to_id("w").value(), 0).fill_(1);
    save(*this / "model.safetensors", weights);
  }

  std::string command() const { return "'" WEFT_PROGRAM "' chat " + path(); }
};

TEST_F(Language, GenerateEndsBeforeAStopString) {
  const Endless endless;
  const std::string command = "generate " + endless.path() + " a --max-tokens 5 ";
  EXPECT_EQ(weft(command + "--stop '[w,y]' --mmap").output, "wwwww\n");
  const Outcome stopped = weft("generate --stop y --stop www " + endless.path() + " a");
  EXPECT_EQ(stopped.output, "\n");
  EXPECT_TRUE(stopped.errors.starts_with("3 tokens")) << stopped.errors;
}

TEST_F(Language, GenerateSamplesWithMinP) {
  const std::string greedy = continuation_of("the loom", 9) + '\n';
  const std::string command = "generate . 'the loom' --max-tokens 9 --seed 1 --min-p ";
  EXPECT_EQ(weft(command + "1").output, greedy);
  EXPECT_NE(weft(command + "0.001").output, greedy);
}

TEST_F(Language, ChatAnswersEachLineOfAFileFromWindows) {
  model.write("input", "\xef\xbb\xbfthé\r\n\r\nx\\\r\ny\r\n/clear \r\nz");
  const Outcome outcome = weft("chat . --system q --max-tokens 2 --no-thinking <input");
  const std::string first = continuation_of("sq<end>uthé<end>!", 2);
  const std::string second = continuation_of("sq<end>uthé<end>a" + first + "<end>ux\ny<end>!", 2);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_EQ(outcome.output,
            first + '\n' + second + '\n' + continuation_of("sq<end>uz<end>!", 2) + '\n');
}

TEST_F(Language, ChatRefusesBadOptionsBeforeItReadsAMessage) {
  for (const auto& [flags, cause] :
       {std::pair("--top-p 5", "top_p"), std::pair("--stop ''", "stop string"),
        std::pair("--system qqqq --context 4", "context is full")}) {
    const Outcome outcome = weft(std::string("chat . </dev/null ") + flags);
    EXPECT_EQ(outcome.status, 1) << flags;
    EXPECT_NE(outcome.errors.find(cause), std::string::npos) << outcome.errors;
  }
}

TEST_F(Language, ChatFailsInAPipeOnceTheContextIsFull) {
  const Endless endless;
  model.write("input", "c\nc\n");
  const Outcome outcome = weft("chat " + endless.path() + " --context 5 <input");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(outcome.output.starts_with("www")) << outcome.output;
  EXPECT_EQ(outcome.errors,
            "[the context of 5 tokens is full; /clear starts anew]\n"
            "weft: the context is full: the messages need more than its 5 tokens\n");
}

TEST_F(Language, ChatGoesOnInATerminalWhenTheContextIsFull) {
  const Endless endless;
  Terminal terminal(endless.command() + " --context 5");
  terminal.type("c\nc\n/clear\nc\n\x04");
  ASSERT_TRUE(terminal.shows("the message was not sent"));
  ASSERT_TRUE(terminal.shows("www"));
  EXPECT_EQ(terminal.wait_for_end(), 0);
}

TEST_F(Language, CtrlCStopsAnAnswerAndAtThePromptEndsTheChat) {
  const Endless endless;
  Terminal terminal(endless.command());
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(terminal.shows("> "));
    terminal.type("c\n");
    ASSERT_TRUE(terminal.shows("www"));
    terminal.type("\x03");
    ASSERT_TRUE(terminal.shows("[stopped]"));
  }
  ASSERT_TRUE(terminal.shows("> "));
  terminal.type("\x03");
  EXPECT_EQ(terminal.wait_for_end(), -SIGINT);
}

TEST_F(Language, CtrlCStopsTheReadingOfAPrompt) {
  const Endless endless;
  endless.write("slow", "{{ 'c' * 100000 if messages[0].content == 'long' else 'c' }}");
  Terminal terminal(endless.command() + " --template " + endless / "slow");
  ASSERT_TRUE(terminal.shows("> "));
  terminal.type("long\n");
  terminal.wait_until_busy();
  terminal.type("\x03");
  ASSERT_TRUE(terminal.shows("[stopped; the message was not sent]"));
  terminal.type("short\n");
  EXPECT_TRUE(terminal.shows("www"));
}

TEST_F(Language, PerplexityScoresTheSecondHalfOfEachWindow) {
  const std::string text = "The weft passes over the warp,\nand under it <end> again and again.";
  model.write("text", "\xef\xbb\xbf" + std::string(text).insert(text.find('\n'), "\r"));
  const Tokens tokens = tokenizer.encode(text, {.plain_ranges = {{0, text.size()}}});
  ASSERT_EQ(tokens.size() / 12, 4U);
  std::vector<double> losses;
  for (std::int64_t start = 0; start < 48; start += 12) {
    const Tensor logits = decoder(tensor(tokens).narrow(0, start, 12).unsqueeze(0))(0);
    for (std::int64_t at = 7; at < 12; ++at) {
      const Tensor row = logits(at - 1).to(DType::f64);
      losses.push_back(std::log(sum(exp(row)).item()) - row(tokens[start + at]).item());
    }
  }
  double mean = 0;
  double variance = 0;
  for (const double loss : losses) mean += loss / 20;
  for (const double loss : losses) variance += (loss - mean) * (loss - mean) / 19;

  const Outcome outcome = weft("perplexity . text --context 12");
  EXPECT_EQ(outcome.errors, "20 tokens scored, in 4 windows of 12\n");
  double perplexity = 0;
  double error = 0;
  std::string sign;
  std::istringstream(outcome.output) >> perplexity >> sign >> error;
  EXPECT_NEAR(perplexity / std::exp(mean), 1, 1e-4);
  EXPECT_NEAR(error / (std::exp(mean) * std::sqrt(variance / 20)), 1, 1e-4);
  EXPECT_EQ(weft("perplexity . - --context 12 --windows 1 <text").errors,
            "5 tokens scored, in 1 window of 12\n");
}

TEST_F(Language, CommandsFailWithOneLine) {
  model.write("text", "short\n");
  model.write("wide", std::string("\xff\xfex\0\n\0", 6));
  model.write("latin", "caf\xe9\n");
  const std::pair<std::string, const char*> mistakes[] = {
      {"chat " + tiny("gpt2") + " <text", "no chat template"},
      {"chat . --template absent <text", "'absent'"},
      {"chat . --context 65 <text", "64 tokens"},
      {"chat . --min-p 2 <text", "min_p"},
      {"chat . <wide", "UTF-16"},
      {"chat . <latin", "UTF-8"},
      {"generate . x --stop ''", "stop"},
      {"perplexity . text", "smaller --context"},
      {"perplexity . text --context 4", "5 or more"},
      {"perplexity . text --context 65", "at most 64"},
      {"perplexity . .", "directory"},
      {"perplexity . wide", "UTF-16"}};
  for (const auto& [arguments, phrase] : mistakes) {
    SCOPED_TRACE(arguments);
    expect_refusal(weft(arguments), phrase);
  }
}

}  // namespace
}  // namespace weft::test::language_test
