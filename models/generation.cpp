#include "generation.h"

#include "continuation.h"
#include "networks/loading.h"
#include "text/gguf/token_list.h"

namespace weft::models {
namespace {

std::vector<Json> one_or_more(const Json& one_or_list) {
  return one_or_list.is_list() || !one_or_list ? one_or_list.items() : std::vector{one_or_list};
}

/// Some configs say with -1 that there is none.
Tokens read_tokens(const Json& one_or_list) {
  Tokens tokens;
  for (const Json& id : one_or_more(one_or_list)) tokens.push_back(id.integer(-1, max_rows));
  std::erase(tokens, -1);
  return tokens;
}

/// These would change the text, so they are not passed over. They do not keep a model from loading,
/// since training it needs none of them.
void refuse_unsupported(const Json& settings) {
  settings.require_off({"no_repeat_ngram_size", "bad_words_ids", "force_words_ids",
                        "suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id",
                        "forced_eos_token_id", "min_length", "min_new_tokens", "sequence_bias",
                        "penalty_alpha", "exponential_decay_length_penalty",
                        "watermarking_config"});
  for (const char* key : {"num_beams", "guidance_scale", "encoder_repetition_penalty"}) {
    if (settings[key].number(1) != 1) settings[key].refuse_as_unsupported();
  }
}

}  // namespace

Generation::Generation(const Source& source) {
  if (const std::shared_ptr<const gguf::Header> header = source.gguf_header()) {
    GenerationTokens tokens = read_generation_tokens(GgufSettings(header, *source.gguf_path()));
    if (tokens.start) start_.push_back(*tokens.start);
    stop_ = std::move(tokens.stops);
    return;
  }
  const Json config = Json::read(source.path("config.json"));
  settings_ = Json::read_if(source.find("generation_config.json")).or_else(config);
  // Multimodal models have their language model's settings one level down.
  const auto tokens_of = [&](const char* key) {
    return read_tokens(settings_[key].or_else(config[key]).or_else(config["text_config"][key]));
  };
  start_ = tokens_of("bos_token_id");
  stop_ = tokens_of("eos_token_id");
  repetition_penalty_ = settings_["repetition_penalty"].positive(1);
}

GenerateOptions Generation::with_defaults(GenerateOptions options) const {
  refuse_unsupported(settings_);
  if (!options.repetition_penalty) options.repetition_penalty = repetition_penalty_;
  if (!options.stop_tokens) options.stop_tokens = stop_;
  if (!options.stop_strings) {
    options.stop_strings.emplace();
    for (const Json& stop : one_or_more(settings_["stop_strings"]))
      options.stop_strings->push_back(stop.text());
  }
  return options;
}

Tokens Decoder::generate(const Tokens& prompt, const GenerateOptions& options) const {
  return complete(prompt, options).tokens;
}

Completion Decoder::complete(const Tokens& prompt, const GenerateOptions& options) const {
  return std::move(complete_batch({GenerateRequest{prompt, options}})[0]);
}

std::vector<Completion> Decoder::complete_batch(
    const std::vector<GenerateRequest>& requests) const {
  if (requests.empty()) return {};
  std::vector<Continuation> texts;
  texts.reserve(requests.size());
  for (const GenerateRequest& request : requests) {
    texts.emplace_back(request.prompt.empty() ? generation().start() : request.prompt,
                       generation().with_defaults(request.options), context_length(),
                       Continuation::Text::continued);
  }
  Batch batch(*this, std::ssize(texts), context_length());
  run_to_end(batch, texts);
  std::vector<Completion> completions;
  completions.reserve(texts.size());
  for (const Continuation& text : texts) completions.push_back(text.completion());
  return completions;
}

}  // namespace weft::models
