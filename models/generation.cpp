#include "generation.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <weft/ops.h>

#include "fail.h"
#include "networks/loading.h"

namespace weft::models {
namespace {

/// Short texts share one plan.
constexpr std::int64_t least_capacity = 256;

/// Some configs say with -1 that there is none.
Tokens read_tokens(const Json& one_or_list) {
  Tokens tokens;
  for (const Json& id :
       one_or_list.is_list() || !one_or_list ? one_or_list.items() : std::vector{one_or_list}) {
    tokens.push_back(id.integer(-1, max_rows));
  }
  std::erase(tokens, -1);
  return tokens;
}

/// These would change the text, so they are not passed over. They do not keep a model from loading,
/// since training it needs none of them.
void refuse_unsupported(const Json& settings) {
  settings.require_off({"no_repeat_ngram_size", "bad_words_ids", "force_words_ids",
                        "suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id",
                        "forced_eos_token_id", "min_length", "min_new_tokens", "sequence_bias",
                        "penalty_alpha", "stop_strings", "exponential_decay_length_penalty",
                        "watermarking_config"});
  for (const char* key : {"num_beams", "guidance_scale", "encoder_repetition_penalty"}) {
    if (settings[key].number(1) != 1) settings[key].refuse_as_unsupported();
  }
}

Tensor penalized(const Tensor& logits, const Tokens& seen, double penalty) {
  if (penalty == 1) return logits;
  const Tensor host = logits.to(Device()).to(DType::f32);
  const Tensor ids = tensor(seen);
  const Tensor scores = gather(host, 0, ids);
  return scatter(host, 0, ids, where(scores < 0, scores * penalty, scores / penalty));
}

}  // namespace

Generation::Generation(const Source& source)
    : settings_(Json::read_if(source.find("generation_config.json"))) {
  const Json config = Json::read_if(source.find("config.json"));
  settings_ = settings_.or_else(config);
  start_ = read_tokens(settings_["bos_token_id"].or_else(config["bos_token_id"]));
  stop_ = read_tokens(settings_["eos_token_id"].or_else(config["eos_token_id"]));
  repetition_penalty_ = settings_["repetition_penalty"].positive(1);
}

Tokens Generation::run(const Decoder& decoder, Tokens prompt,
                       const GenerateOptions& options) const {
  refuse_unsupported(settings_);
  const double penalty = options.repetition_penalty.value_or(repetition_penalty_);
  const Tokens& stop = options.stop_tokens ? *options.stop_tokens : stop_;
  const std::int64_t context = decoder.context_length();
  if (options.max_tokens < 0)
    fail(ErrorKind::argument, "max_tokens must be 0 or more, but is {}", options.max_tokens);
  if (!(penalty > 0) || std::isinf(penalty))
    fail(ErrorKind::argument, "the repetition penalty must be positive and finite, but is {}",
         penalty);
  if (prompt.empty()) prompt = start_;
  if (prompt.empty())
    fail(ErrorKind::argument, "the prompt is empty, and the model has no start token");
  const std::int64_t given = std::ssize(prompt);
  if (given > context)
    fail(ErrorKind::argument, "the prompt has {} tokens, and the model sees at most {}", given,
         context);

  // The last token is never read, so it needs no room.
  const std::int64_t count = std::min(options.max_tokens, context - given + 1);
  const auto room =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(given + count - 1)));
  Sequence sequence(decoder, std::min(std::max(room, least_capacity), context));
  Tokens text = std::move(prompt);
  for (std::int64_t made = 0; made < count; ++made) {
    const Tensor logits = sequence.append({text.begin() + sequence.size(), text.end()});
    const std::int64_t token = sample(penalized(logits, text, penalty), options.sampling);
    if (std::ranges::count(stop, token) > 0) break;
    text.push_back(token);
    if (options.on_token && !options.on_token(token)) break;
  }
  return {text.begin() + given, text.end()};
}

Tokens Decoder::generate(const Tokens& prompt, const GenerateOptions& options) const {
  return generation().run(*this, prompt, options);
}

}  // namespace weft::models
