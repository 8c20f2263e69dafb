// weft chat: each line of the standard input is a message, and its answer goes to the output.

#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <iostream>

#include <weft/cancellation.h>
#include <weft/models/chat.h>
#include <weft/os.h>

#include "commands.h"
#include "console.h"
#include "input_lines.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

/// While it lives, Ctrl-C only leaves a note. At other times that ends the program, as usual.
class NotedInterrupts {
 public:
  NotedInterrupts() {
    has_come_ = false;
    usual_ = std::signal(SIGINT, [](int) { has_come_ = true; });
    // A shell has its background jobs ignore the signal.
    if (usual_ == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  }
  NotedInterrupts(const NotedInterrupts&) = delete;
  NotedInterrupts& operator=(const NotedInterrupts&) = delete;
  ~NotedInterrupts() { std::signal(SIGINT, usual_); }

  bool has_come() const { return has_come_; }

 private:
  static inline std::atomic<bool> has_come_ = false;
  void (*usual_)(int);
};

ChatOptions chat_options_of(const ChatArguments& arguments) {
  ChatOptions options = {arguments.system, arguments.context};
  if (arguments.thinking) options.variables = {{"enable_thinking", *arguments.thinking}};
  if (arguments.template_file) options.chat_template = text_of_file(*arguments.template_file);
  return options;
}

class Conversation {
 public:
  Conversation(const ModelArguments& model, const ChatArguments& arguments)
      : chat_(source_of(model), chat_options_of(arguments), options_of(model)) {
    options_.max_tokens = arguments.max_tokens;
    options_.sampling = sampling_of(arguments.sampling);
    options_.repetition_penalty = arguments.sampling.repetition_penalty;
    options_.stop_strings = stop_strings_of(arguments.sampling);
    options_.on_text = [](std::string_view piece) {
      print_now(piece);
      return true;
    };
    rehearse();
  }

  void run() {
    if (is_terminal_) {
      std::cerr << "Ctrl-C stops an answer, /clear starts anew, and Ctrl-D ends the chat. "
                   "A line that ends in \\ goes on.\n";
    }
    while (const std::optional<std::string> text = read_message()) {
      const std::string trimmed = text->substr(0, text->find_last_not_of(" \t\n") + 1);
      if (trimmed == "/exit") return;
      if (trimmed == "/clear") {
        chat_.clear();
      } else if (!trimmed.empty()) {
        answer_or_explain(*text);
      }
    }
  }

 private:
  /// Bad options, or a system prompt that the template refuses, would fail every message. An answer
  /// of no tokens finds them before the user has typed one, and does not run the model.
  void rehearse() {
    ReplyOptions options = options_;
    options.max_tokens = 0;
    chat_.send("a", options);
    chat_.clear();
  }

  /// Nothing at the end of the input.
  std::optional<std::string> read_message() {
    std::optional<std::string> text;
    while (true) {
      if (is_terminal_) std::cerr << (text ? ". " : "> ");
      const std::optional<std::string> line = input_.next();
      if (!line && is_terminal_) std::cerr << '\n';
      if (!line) return text;
      if (!text) text.emplace();
      *text += *line;
      if (!line->ends_with('\\')) return text;
      text->back() = '\n';
    }
  }

  /// A person can try something else. In a pipe, later answers would lack a message in silence.
  void answer_or_explain(const std::string& text) {
    try {
      answer(text);
    } catch (const Error& error) {
      if (!is_terminal_ || error.kind() != ErrorKind::argument) throw;
      std::cerr << "weft: " << on_one_line(error.what())
                << "; the message was not sent, and /clear starts anew\n";
    }
  }

  void answer(const std::string& text) {
    const NotedInterrupts interrupt;
    // Cancelling would lose the exchange, so an answer that has begun ends by its callback.
    bool has_begun = false;
    const Cancellable while_reading([&] { return interrupt.has_come() && !has_begun; });
    ReplyOptions options = options_;
    options.on_token = [&](std::int64_t) {
      has_begun = true;
      return !interrupt.has_come();
    };
    std::string note;
    try {
      note = note_on(chat_.send(text, options).finish_reason);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::cancelled) throw;
      note = "stopped; the message was not sent";
    }
    print_now("\n");
    if (!note.empty()) std::cerr << '[' << note << "]\n";
    if (interrupt.has_come() && !is_terminal_) end_on_second_interrupt();
  }

  std::string note_on(FinishReason reason) const {
    if (reason == FinishReason::callback) return "stopped";
    if (reason == FinishReason::max_tokens) return "cut off by --max-tokens";
    if (reason != FinishReason::context_full) return "";
    return fmt::format("the context of {} tokens is full; /clear starts anew",
                       chat_.context_length());
  }

  /// With a file of messages the program never waits for input, where Ctrl-C would end it.
  void end_on_second_interrupt() {
    const Clock::time_point now = Clock::now();
    if (last_interrupt_ && now - *last_interrupt_ < std::chrono::seconds(1)) {
      std::signal(SIGINT, SIG_DFL);
      std::raise(SIGINT);
    }
    last_interrupt_ = now;
  }

  Chat chat_;
  ReplyOptions options_;
  InputLines input_;
  bool is_terminal_ = os::is_terminal(stdin);
  std::optional<Clock::time_point> last_interrupt_;
};

}  // namespace

void hold_chat(const ModelArguments& model, const ChatArguments& arguments) {
  Conversation(model, arguments).run();
}
