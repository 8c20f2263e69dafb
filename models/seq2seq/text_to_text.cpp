#include <weft/models/text_to_text.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>

#include <weft/grad_mode.h>
#include <weft/models/tasks.h>

#include "fail.h"
#include "seq2seq/encoder_decoder_parts.h"

namespace weft::models {
namespace {

constexpr std::int64_t usual_max_tokens = 256;
/// A batch has at most so many beams in all, and so many tokens to read with their padding.
constexpr std::int64_t most_batch_rows = 64;
constexpr std::int64_t most_batch_tokens = 4096;

std::shared_ptr<const EncoderDecoder::Parts> load_text_to_text(const Source& source,
                                                               const ModelOptions& options) {
  const Json config = read_config(source, options, {"t5", "mt5", "bart"});
  if (tasks_of(config).at(0) != Task::text_to_text) refuse_task(source, config);
  return std::make_shared<const EncoderDecoder::Parts>(source, config, options);
}

GenerateOptions generate_options_of(const TextToTextOptions& options,
                                    const EncoderDecoder::Parts& parts) {
  // The start token and the last one both count towards the decoder's length.
  const std::int64_t room = parts.network.s.decoder.max_length - 1;
  const std::int64_t usual = parts.generator.default_max_tokens(1).value_or(usual_max_tokens);
  GenerateOptions settings;
  settings.max_tokens = options.max_tokens.value_or(std::min(usual, room));
  settings.sampling = options.sampling;
  settings.search = options.search;
  settings.repetition_penalty = options.repetition_penalty;
  settings.on_token = options.on_token;
  settings.mask_logits = options.mask_logits;
  settings.logprobs = options.logprobs;
  settings.tokenizer = parts.tokenizer;
  settings.stop_strings = options.stop_strings;
  settings.on_text = options.on_text;
  settings.skip_special_tokens = options.skip_special_tokens;
  return settings;
}

std::vector<GenerateResult> complete_together(const std::vector<Tokens>& inputs,
                                              const GenerateOptions& options,
                                              const EncoderDecoder::Parts& parts) {
  const NoGrad no_grad;
  std::vector<std::int64_t> lengths;
  lengths.reserve(inputs.size());
  for (const Tokens& input : inputs) lengths.push_back(std::ssize(input));
  const Memory memory = parts.remember(parts.network.encode_packed(inputs), lengths);
  std::vector<GenerateResult> results =
      parts.generator.complete_each(memory, {parts.start_token}, options);
  for (std::size_t i = 0; i < results.size(); ++i) results[i].prompt_tokens = lengths[i];
  return results;
}

}  // namespace

TextToText::TextToText(const Source& source, const ModelOptions& options)
    : EncoderDecoder(load_text_to_text(source, options)) {}

std::string TextToText::generate(std::string_view text, const TextToTextOptions& options) const {
  return complete(text, options).text;
}

GenerateResult TextToText::complete(std::string_view text, const TextToTextOptions& options) const {
  return complete_batch({std::string(text)}, options)[0];
}

std::vector<GenerateResult> TextToText::complete_batch(const std::vector<std::string>& texts,
                                                       const TextToTextOptions& options) const {
  if (texts.size() > 1 && (options.on_token || options.on_text))
    fail(ErrorKind::argument, "on_token and on_text are for one text, and not for a batch");
  const std::int64_t limit = options.truncate ? max_length() : max_length() + 1;
  const std::vector<Tokens> inputs = tokenizer().encode_batch(texts, {.max_length = limit});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = inputs.size() == 1 ? "the text" : fmt::format("text {}", i);
    if (inputs[i].empty()) fail(ErrorKind::argument, "{} has no tokens", name);
    if (std::ssize(inputs[i]) > max_length()) {
      fail(ErrorKind::argument,
           "{} has more than the {} tokens that the model reads; split it, or ask to truncate it",
           name, max_length());
    }
  }

  const GenerateOptions settings = generate_options_of(options, parts());
  const std::int64_t beams = parts().generator.beams_for(settings);
  std::vector<std::size_t> longest_first(inputs.size());
  std::iota(longest_first.begin(), longest_first.end(), 0);
  std::ranges::sort(longest_first, {},
                    [&](std::size_t i) { return std::pair(-std::ssize(inputs[i]), i); });
  std::vector<GenerateResult> results(inputs.size());
  for (std::span<const std::size_t> rest = longest_first; !rest.empty();) {
    const std::int64_t fitting =
        std::min(most_batch_rows / beams, most_batch_tokens / std::ssize(inputs[rest[0]]));
    // Powers of two share their plans.
    const std::size_t count =
        std::min(std::bit_floor<std::size_t>(std::max<std::int64_t>(fitting, 1)), rest.size());
    std::vector<Tokens> batch;
    for (const std::size_t i : rest.first(count)) batch.push_back(inputs[i]);
    std::vector<GenerateResult> written = complete_together(batch, settings, parts());
    for (std::size_t i = 0; i < count; ++i) results[rest[i]] = std::move(written[i]);
    rest = rest.subspan(count);
  }
  return results;
}

std::int64_t TextToText::max_length() const { return parts().network.s.encoder.max_length; }

bool TextToText::truncates(std::string_view text) const {
  return std::ssize(tokenizer().encode(text, {.max_length = max_length() + 1})) > max_length();
}

}  // namespace weft::models
