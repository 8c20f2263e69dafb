#include <weft/models/chat.h>

#include <algorithm>
#include <limits>

#include <weft/models/tasks.h>

#include "continuation.h"
#include "fail.h"
#include "generation.h"

namespace weft::models {
namespace {

ChatTemplate template_for_chat(const Tokenizer& tokenizer, const ChatOptions& options) {
  const ChatValue::Kind kind = options.tools.kind();
  if (kind != ChatValue::Kind::none && kind != ChatValue::Kind::list)
    fail(ErrorKind::argument, "the tools must be a list of JSON schemas");
  const bool has_tools = kind == ChatValue::Kind::list && !options.tools.as_list().empty();

  std::optional<std::string> source = options.chat_template;
  if (!source && has_tools) source = tokenizer.chat_template("tool_use");
  if (!source) source = tokenizer.chat_template();
  if (!source) {
    fail(ErrorKind::unsupported,
         "the model has no chat template, so it may only continue text; take its instruct "
         "version, or give a template");
  }
  if (has_tools && source->find("tools") == std::string::npos)
    fail(ErrorKind::unsupported, "the chat template has no place for tools");
  return ChatTemplate(*source);
}

Batch cache_for_chat(const Decoder& decoder, const ChatOptions& options) {
  const std::int64_t context = options.context.value_or(decoder.context_length());
  if (context < 1 || context > decoder.context_length()) {
    fail(ErrorKind::argument, "the context must be from 1 to the model's {} tokens, but is {}",
         decoder.context_length(), context);
  }
  return {decoder, 1, context};
}

std::optional<std::int64_t> id_of_named_token(const Tokenizer& tokenizer, const std::string& name) {
  const std::map<std::string, std::string> named = tokenizer.named_tokens();
  return named.contains(name) ? tokenizer.token_to_id(named.at(name)) : std::nullopt;
}

/// A model for another task is refused as such, and not for its lack of a chat template.
Tokenizer tokenizer_for_chat(const Source& source) {
  if (const std::optional<std::string> path = source.find("config.json")) {
    const Json config = Json::read(*path);
    const std::vector<Task> tasks = tasks_of(config);
    if (tasks.empty() || tasks[0] != Task::text_generation) refuse_task(source, config);
  }
  return Tokenizer(source);
}

}  // namespace

Chat::Chat(const Source& source, ChatOptions options, const ModelOptions& model)
    : options_(std::move(options)),
      tokenizer_(tokenizer_for_chat(source)),
      template_(template_for_chat(tokenizer_, options_)),
      decoder_(source, model),
      cache_(cache_for_chat(decoder_, options_)) {
  clear();
}

Chat::Chat(const Decoder& decoder, Tokenizer tokenizer, ChatOptions options)
    : options_(std::move(options)),
      tokenizer_(std::move(tokenizer)),
      template_(template_for_chat(tokenizer_, options_)),
      decoder_(decoder),
      cache_(cache_for_chat(decoder_, options_)) {
  clear();
}

GenerateResult Chat::send(const std::string& text, const ReplyOptions& options) {
  std::vector<ChatMessage> messages = messages_;
  messages.emplace_back("user", text);
  return answer(std::move(messages), options);
}

GenerateResult Chat::reply(const ReplyOptions& options) { return answer(messages_, options); }

void Chat::clear() {
  messages_.clear();
  if (options_.system) messages_.emplace_back("system", *options_.system);
}

Tokens Chat::prompt_for(const std::vector<ChatMessage>& messages,
                        const ChatValue::Dict& variables) const {
  RenderOptions rendering = {.add_generation_prompt = true, .tools = options_.tools};
  for (const auto& [name, token] : tokenizer_.named_tokens())
    rendering.variables.emplace_back(name, token);
  for (const ChatValue::Dict* given : {&options_.variables, &variables})
    rendering.variables.insert(rendering.variables.end(), given->begin(), given->end());
  RenderedChat chat = template_.render_with_ranges(messages, rendering);
  Tokens prompt = tokenizer_.encode(chat.text, {.add_special_tokens = false,
                                                .max_length = context_length() + 1,
                                                .plain_ranges = std::move(chat.plain_ranges)});

  // Some templates write the start token, and others leave it to the tokenizer.
  const std::optional<std::int64_t> start = id_of_named_token(tokenizer_, "bos_token");
  const auto has_start = [&](const Tokens& some) { return !some.empty() && some[0] == start; };
  if (!has_start(prompt) && has_start(tokenizer_.encode(""))) prompt.insert(prompt.begin(), *start);

  if (std::ssize(prompt) > context_length()) {
    fail(ErrorKind::argument, "the context is full: the messages need more than its {} tokens",
         context_length());
  }
  return prompt;
}

GenerateResult Chat::answer(std::vector<ChatMessage> messages, const ReplyOptions& options) {
  GenerateOptions settings;
  settings.max_tokens = options.max_tokens.value_or(std::numeric_limits<std::int64_t>::max());
  settings.sampling = options.sampling;
  settings.repetition_penalty = options.repetition_penalty;
  settings.on_token = options.on_token;
  settings.mask_logits = options.mask_logits;
  settings.logprobs = options.logprobs;
  settings.tokenizer = tokenizer_;
  settings.stop_strings = options.stop_strings;
  settings.on_text = options.on_text;
  settings.skip_special_tokens = options.skip_special_tokens;
  settings.search.beams = 1;
  Tokens prompt = prompt_for(messages, options.variables);
  settings = decoder_.generation().with_defaults(std::move(settings), std::ssize(prompt));
  // An instruct model's config may still have only the stop token of the model it was tuned from.
  for (const char* name : {"eos_token", "eot_token"}) {
    if (const auto id = id_of_named_token(tokenizer_, name)) settings.stop_tokens->push_back(*id);
  }
  Continuation text(std::move(prompt), std::move(settings), context_length(),
                    Continuation::Text::separate);

  // A template may rewrite earlier turns, so the cache is good only as far as the tokens agree. The
  // last one is read in any case, for its logits.
  const std::int64_t common = std::ranges::mismatch(tokens_, text.tokens()).in1 - tokens_.begin();
  const std::int64_t cached = std::min({common, cache_.size(0), text.result().prompt_tokens - 1});
  cache_.truncate(0, cached);
  tokens_ = text.tokens();
  run_to_end(cache_, {&text, 1});
  tokens_ = text.tokens();

  GenerateResult result = text.result();
  result.cached_tokens = cached;
  messages.emplace_back("assistant", result.text);
  messages_ = std::move(messages);
  return result;
}

}  // namespace weft::models
