#include "generation.h"

#include <algorithm>
#include <cmath>

#include <weft/ops/creation.h>

#include <weft/models/loading.h>
#include "beam_search.h"
#include "continuation.h"
#include "fail.h"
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
  settings.require_off({"bad_words_ids", "force_words_ids", "sequence_bias", "penalty_alpha",
                        "encoder_no_repeat_ngram_size", "exponential_decay_length_penalty",
                        "watermarking_config"});
  for (const char* key : {"num_beam_groups", "guidance_scale", "encoder_repetition_penalty"}) {
    if (settings[key].number(1) != 1) settings[key].refuse_as_unsupported();
  }
}

EarlyStopping read_early_stopping(const Json& setting) {
  if (!setting.is_text())
    return setting.flag(false) ? EarlyStopping::at_once : EarlyStopping::if_unlikely;
  if (setting.text() != "never") setting.refuse("and should be true, false or \"never\"");
  return EarlyStopping::never;
}

/// Unlike `min_length` and `max_length`, a count of new tokens leaves out the prompt.
std::optional<std::int64_t> read_new_tokens(const Json& new_tokens, const Json& length,
                                            std::int64_t prompt_size) {
  if (new_tokens) return new_tokens.integer(0, max_rows);
  if (!length) return {};
  return std::max<std::int64_t>(length.integer(0, max_rows) - prompt_size, 0);
}

TokenSearchOptions search_with_defaults(const GenerateOptions& options, const Json& settings,
                                        std::int64_t prompt_size) {
  TokenSearchOptions search = options.search;
  const bool samples = options.sampling.temperature > 0;
  if (!search.beams) search.beams = samples ? 1 : settings["num_beams"].integer(1, max_beams, 1);
  if (search.beams > 1) settings.require_off({"renormalize_logits"});
  if (!search.length_penalty) search.length_penalty = settings["length_penalty"].number(1);
  if (!search.early_stopping)
    search.early_stopping = read_early_stopping(settings["early_stopping"]);
  if (!search.min_tokens) {
    search.min_tokens =
        read_new_tokens(settings["min_new_tokens"], settings["min_length"], prompt_size)
            .value_or(0);
  }
  if (!search.no_repeat_ngram_size)
    search.no_repeat_ngram_size = settings["no_repeat_ngram_size"].integer(0, max_rows, 0);
  return search;
}

/// Leaves only these tokens to choose from, if there are any.
void force(const Tensor& logits, const Tokens& tokens) {
  if (tokens.empty()) return;
  if (const std::int64_t largest = std::ranges::max(tokens); largest >= logits.numel()) {
    fail(ErrorKind::format, "the model's settings force the token {}, outside its vocabulary of {}",
         largest, logits.numel());
  }
  logits.fill_(-INFINITY).scatter_(0, tensor(tokens), 0);
}

/// The model's forced and suppressed tokens, and then the caller's mask.
LogitsMask mask_with_defaults(const GenerateOptions& options, const Json& settings,
                              std::int64_t prompt_size) {
  // The first token is forced only if the prompt is no more than the start token.
  const Tokens first = prompt_size == 1 ? read_tokens(settings["forced_bos_token_id"]) : Tokens();
  const Tokens last = read_tokens(settings["forced_eos_token_id"]);
  const Tokens never = read_tokens(settings["suppress_tokens"]);
  const Tokens not_at_start = read_tokens(settings["begin_suppress_tokens"]);
  if (first.empty() && last.empty() && never.empty() && not_at_start.empty())
    return options.mask_logits;
  return [first, last, never, not_at_start, most = options.max_tokens, own = options.mask_logits](
             const Tokens& generated, const Tensor& logits) {
    if (generated.empty()) force(logits, first);
    if (std::ssize(generated) + 1 == most) force(logits, last);
    forbid(logits, never);
    if (generated.size() == (first.empty() ? 0 : 1)) forbid(logits, not_at_start);
    return own ? own(generated, logits) : logits;
  };
}

void search_beams(const Decoder& decoder, Continuation& text) {
  if (text.is_finished()) return;
  BeamSearch search(text);
  Batch batch(decoder, *text.options().search.beams, decoder.context_length());
  Tensor logits = batch.append(0, text.tokens()).unsqueeze(0);
  while (true) {
    for (const auto [from, to] : search.advance(logits.to(Device()))) batch.copy(from, to);
    if (text.is_finished()) return;
    logits = batch.step(search.newest());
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

std::optional<std::int64_t> Generation::max_tokens(std::int64_t prompt_size) const {
  return read_new_tokens(settings_["max_new_tokens"], settings_["max_length"], prompt_size);
}

GenerateOptions Generation::with_defaults(GenerateOptions options, std::int64_t prompt_size) const {
  refuse_unsupported(settings_);
  options.search = search_with_defaults(options, settings_, prompt_size);
  options.mask_logits = mask_with_defaults(options, settings_, prompt_size);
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

GenerateResult Decoder::complete(const Tokens& prompt, const GenerateOptions& options) const {
  return std::move(complete_batch({GenerateRequest{prompt, options}})[0]);
}

std::vector<GenerateResult> Decoder::complete_batch(
    const std::vector<GenerateRequest>& requests) const {
  if (requests.empty()) return {};
  std::vector<Continuation> texts;
  texts.reserve(requests.size());
  for (const GenerateRequest& request : requests) {
    const Tokens& prompt = request.prompt.empty() ? generation().start() : request.prompt;
    texts.emplace_back(prompt, generation().with_defaults(request.options, std::ssize(prompt)),
                       context_length(), Continuation::Text::continued);
  }
  // The beams of a text are a batch of their own.
  for (Continuation& text : texts) {
    if (text.options().search.beams > 1) search_beams(*this, text);
  }
  Batch batch(*this, std::ssize(texts), context_length());
  run_to_end(batch, texts);
  std::vector<GenerateResult> results;
  results.reserve(texts.size());
  for (const Continuation& text : texts) results.push_back(text.result());
  return results;
}

}  // namespace weft::models
