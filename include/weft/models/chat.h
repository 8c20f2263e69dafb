// A conversation with a language model. See docs/chat.md.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/chat_template.h>
#include <weft/models/decoder.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// What holds for a whole chat.
struct ChatOptions {
  /// Without one, a template may supply its own.
  std::optional<std::string> system = {};
  /// The most tokens that the chat may have. By default it is all that the model can see.
  std::optional<std::int64_t> context = {};
  /// A list of the JSON schemas of the functions that the model may call, or None.
  ChatValue tools = {};
  /// For the template, such as "enable_thinking". The tokenizer's named tokens are given anyway.
  ChatValue::Dict variables = {};
  /// Jinja source, in place of the model's.
  std::optional<std::string> chat_template = {};
};

/// What holds for one answer. All but `variables` are as in `GenerateOptions`.
struct ReplyOptions {
  /// By default only the context limits it.
  std::optional<std::int64_t> max_tokens = {};
  SamplingOptions sampling = {};
  std::optional<double> repetition_penalty = {};
  std::function<bool(std::int64_t)> on_token = {};
  LogitsMask mask_logits = {};
  std::optional<std::int64_t> logprobs = {};
  std::optional<std::vector<std::string>> stop_strings = {};
  std::function<bool(std::string_view)> on_text = {};
  bool skip_special_tokens = true;
  /// They add to the chat's, or replace those of the same names.
  ChatValue::Dict variables = {};
};

/// A list of messages, and a cache from which each answer reuses all that is unchanged. Control
/// tokens in a message stay text. One thread at a time may use it, and chats may share a decoder.
class Chat {
 public:
  /// A model without a template is refused before its weights are read.
  explicit Chat(const Source& source, ChatOptions options = {}, const ModelOptions& model = {});
  Chat(const Decoder& decoder, Tokenizer tokenizer, ChatOptions options = {});

  /// Adds a user's message and the model's answer, as far as that came. If it throws, as it does
  /// when it is cancelled or the context is full, it adds neither.
  Completion send(const std::string& text, const ReplyOptions& options = {});
  /// The same for the messages as they are, which may end in a tool's result.
  Completion reply(const ReplyOptions& options = {});
  /// Forgets all but the system prompt.
  void clear();

  /// They start with the system prompt. Between two answers they may be changed in any way.
  std::vector<ChatMessage>& messages() { return messages_; }
  const std::vector<ChatMessage>& messages() const { return messages_; }
  std::int64_t context_length() const { return cache_.capacity(); }

 private:
  Tokens prompt_for(const std::vector<ChatMessage>& messages,
                    const ChatValue::Dict& variables) const;
  Completion answer(std::vector<ChatMessage> messages, const ReplyOptions& options);

  ChatOptions options_;
  Tokenizer tokenizer_;
  ChatTemplate template_;
  Decoder decoder_;
  Batch cache_;
  Tokens tokens_;  // They and the cache agree as far as the shorter of the two goes.
  std::vector<ChatMessage> messages_;
};

}  // namespace weft::models

#pragma GCC visibility pop
