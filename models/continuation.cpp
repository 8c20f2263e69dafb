#include "continuation.h"

#include <algorithm>
#include <cmath>

#include <weft/ops.h>

#include "fail.h"
#include "sampling.h"

namespace weft::models {
namespace {

void check_search(const GenerateOptions& options) {
  const TokenSearchOptions& search = options.search;
  if (*search.beams < 1 || *search.beams > max_beams)
    fail(ErrorKind::argument, "expected 1 to {} beams, got {}", max_beams, *search.beams);
  if (!std::isfinite(*search.length_penalty)) {
    fail(ErrorKind::argument, "the length penalty must be finite, but is {}",
         *search.length_penalty);
  }
  if (*search.min_tokens < 0)
    fail(ErrorKind::argument, "min_tokens must be 0 or more, but is {}", *search.min_tokens);
  if (*search.no_repeat_ngram_size < 0) {
    fail(ErrorKind::argument, "no_repeat_ngram_size must be 0 or more, but is {}",
         *search.no_repeat_ngram_size);
  }
  if (*search.beams == 1) return;
  if (options.sampling.temperature > 0)
    fail(ErrorKind::argument, "a beam search does not sample: give 1 beam, or no temperature");
  if (options.logprobs) fail(ErrorKind::argument, "a beam search gives no logprobs: give 1 beam");
}

/// The tokens that would complete a run of `size` tokens which the text has already.
Tokens repeating_tokens(const Tokens& text, std::int64_t size) {
  Tokens repeating;
  for (std::int64_t first = 0; size > 0 && first <= std::ssize(text) - size; ++first) {
    if (std::equal(text.end() - (size - 1), text.end(), text.begin() + first))
      repeating.push_back(text[first + size - 1]);
  }
  return repeating;
}

/// The special token that has this text, which a search of text without those would never find.
std::optional<std::int64_t> special_token_for(const Tokenizer& tokenizer, const std::string& text) {
  const std::optional<std::int64_t> id = tokenizer.token_to_id(text);
  const bool is_special = id && tokenizer.decode({*id}, {.skip_special_tokens = true}).empty() &&
                          !tokenizer.decode({*id}).empty();
  return is_special ? id : std::nullopt;
}

}  // namespace

void check_generation(const GenerateOptions& options) {
  check_sampling(options.sampling);
  check_search(options);
  if (options.max_tokens < 0)
    fail(ErrorKind::argument, "max_tokens must be 0 or more, but is {}", options.max_tokens);
  if (const double penalty = *options.repetition_penalty; !(penalty > 0) || std::isinf(penalty)) {
    fail(ErrorKind::argument, "the repetition penalty must be positive and finite, but is {}",
         penalty);
  }
  if (options.logprobs.value_or(0) < 0)
    fail(ErrorKind::argument, "logprobs must be 0 or more, but is {}", *options.logprobs);
  if (options.tokenizer) return;
  if (options.on_text) fail(ErrorKind::argument, "on_text needs the option `tokenizer`");
  if (!options.stop_strings->empty()) {
    fail(ErrorKind::argument, "the stop string '{:.200}' needs the option `tokenizer`",
         options.stop_strings->front());
  }
}

void forbid(const Tensor& logits, Tokens tokens) {
  std::erase_if(tokens, [&](std::int64_t token) { return token < 0 || token >= logits.numel(); });
  if (!tokens.empty()) logits.scatter_(0, tensor(tokens), -INFINITY);
}

Continuation::Continuation(Tokens prompt, GenerateOptions options, std::int64_t context, Text text)
    : tokens_(std::move(prompt)),
      options_(std::move(options)),
      context_(context),
      stop_strings_(*options_.stop_strings) {
  check_generation(options_);
  if (tokens_.empty())
    fail(ErrorKind::argument, "the prompt is empty, and the model has no start token");
  result_.prompt_tokens = std::ssize(tokens_);
  if (result_.prompt_tokens > context) {
    fail(ErrorKind::argument, "the prompt has {} tokens, and the model sees at most {}",
         tokens_.size(), context);
  }
  is_finished_ = options_.max_tokens == 0;
  if (!options_.tokenizer) return;
  stream_.emplace(*options_.tokenizer, text == Text::continued ? tokens_ : Tokens(),
                  DecodeOptions{options_.skip_special_tokens});
  for (const std::string& stop : *options_.stop_strings) {
    if (const auto id = special_token_for(*options_.tokenizer, stop))
      options_.stop_tokens->push_back(*id);
  }
}

void Continuation::advance(const Tensor& logits) {
  // These come first, since the mask may write to the logits.
  const Tensor log_probabilities =
      options_.logprobs ? log_softmax(logits.to(DType::f32), 0) : Tensor();
  accept(sample(adjusted(tokens_, logits), options_.sampling), log_probabilities);
}

std::int64_t Continuation::most_new_tokens() const {
  return std::min(options_.max_tokens, context_ - result_.prompt_tokens + 1);
}

void Continuation::accept(std::int64_t token, const Tensor& log_probabilities) {
  if (std::ranges::count(*options_.stop_tokens, token) > 0) return finish(FinishReason::stop_token);

  tokens_.push_back(token);
  result_.tokens.push_back(token);
  if (options_.logprobs) record_logprobs(log_probabilities, token);
  const bool wants_tokens = !options_.on_token || options_.on_token(token);
  const bool wants_text = !stream_ || emit(stop_strings_.put(stream_->put(token)));

  if (stop_strings_.is_found()) {
    finish(FinishReason::stop_string);
  } else if (!wants_tokens || !wants_text) {
    finish(FinishReason::callback);
  } else if (std::ssize(result_.tokens) == options_.max_tokens) {
    finish(FinishReason::max_tokens);
  } else if (std::ssize(tokens_) >
             context_) {  // The last token is never read, so it needs no room.
    finish(FinishReason::context_full);
  }
}

Tensor Continuation::adjusted(const Tokens& tokens, const Tensor& logits) const {
  const double penalty = *options_.repetition_penalty;
  Tokens forbidden = repeating_tokens(tokens, *options_.search.no_repeat_ngram_size);
  if (std::ssize(tokens) - result_.prompt_tokens < *options_.search.min_tokens)
    forbidden.insert(forbidden.end(), options_.stop_tokens->begin(), options_.stop_tokens->end());
  if (penalty == 1 && forbidden.empty() && !options_.mask_logits) return logits;
  Tensor scores = logits.to(DType::f32);
  if (penalty != 1) {
    const Tensor ids = tensor(tokens);
    const Tensor seen = gather(scores, 0, ids);
    scores = scatter(scores, 0, ids, where(seen < 0, seen * penalty, seen / penalty));
  }
  forbid(scores, forbidden);
  if (!options_.mask_logits) return scores;
  const Tokens generated(tokens.begin() + result_.prompt_tokens, tokens.end());
  Tensor masked = options_.mask_logits(generated, scores);
  if (!masked.defined() || masked.shape() != logits.shape()) {
    fail(ErrorKind::shape, "mask_logits must return {} logits, but gave {}", logits.numel(),
         masked.defined() ? to_string(masked.spec()) : "no tensor");
  }
  return masked;
}

void Continuation::record_logprobs(const Tensor& log_probabilities, std::int64_t token) {
  result_.logprobs.push_back(log_probabilities.select(0, token).item());
  std::vector<TokenLogprob>& top = result_.top_logprobs.emplace_back();
  const std::int64_t count = std::min(*options_.logprobs, log_probabilities.numel());
  if (count == 0) return;
  const auto [values, indices] = topk(log_probabilities, count);
  const std::vector<float> logprobs = values.to_vector<float>();
  const Tokens ids = indices.to_vector<std::int64_t>();
  for (std::int64_t i = 0; i < count; ++i) top.push_back({ids[i], logprobs[i]});
}

bool Continuation::emit(const std::string& piece) {
  result_.text += piece;
  return piece.empty() || !options_.on_text || options_.on_text(piece);
}

void Continuation::finish(FinishReason reason) {
  is_finished_ = true;
  // A callback that has had enough gets no more, and what is held back may be half a character.
  if (stream_ && reason != FinishReason::callback) {
    const std::string ready = stop_strings_.put(stream_->finish());
    emit(ready + stop_strings_.held());
  }
  result_.finish_reason = stop_strings_.is_found() ? FinishReason::stop_string : reason;
}

void run_to_end(Batch& batch, std::span<Continuation> texts) {
  std::vector<Continuation*> members;
  for (Continuation& text : texts) {
    const std::int64_t member = std::ssize(members);
    members.push_back(&text);
    if (text.is_finished()) continue;
    const Tokens unread(text.tokens().begin() + batch.size(member), text.tokens().end());
    text.advance(batch.append(member, unread).to(Device()));
  }
  while (!std::ranges::all_of(members, &Continuation::is_finished)) {
    for (std::int64_t member = std::ssize(members) - 1; member >= 0; --member) {
      if (!members[member]->is_finished()) continue;
      batch.remove(member);
      members.erase(members.begin() + member);
    }
    Tokens newest;
    newest.reserve(members.size());
    for (const Continuation* text : members) newest.push_back(text->tokens().back());
    const Tensor logits = batch.step(newest).to(Device());
    for (std::int64_t member = 0; member < std::ssize(members); ++member)
      members[member]->advance(logits.select(0, member));
  }
}

}  // namespace weft::models
