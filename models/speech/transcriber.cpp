#include <weft/models/transcriber.h>

#include <algorithm>

#include <weft/compile.h>
#include <weft/grad_mode.h>

#include "fail.h"
#include "seq2seq/encoder_decoder_parts.h"
#include "speech/log_mel.h"
#include "speech/task_tokens.h"

namespace weft::models {
namespace {

/// The encoder's second convolution has this stride, and a timestamp counts its outputs.
constexpr std::int64_t frames_per_step = 2;

std::string without_outer_spaces(std::string text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.erase(text.find_last_not_of(spaces) + 1);
  return text.erase(0, text.find_first_not_of(spaces));
}

Compiled<Tensor> compile_encoder(const seq2seq::Network& network) {
  const auto encode = [&network](const Tensor& features) {
    return network.encode(features, {}, /*is_inference=*/true);
  };
  return compile(encode, {.inference = true});
}

}  // namespace

/// What Whisper has besides the parts of any encoder-decoder.
struct Transcriber::Speech {
  explicit Speech(const Parts& parts)
      : model(&parts),
        mel(Json::read(parts.source.path("preprocessor_config.json")), parts.network.s.mel_bands,
            frames_per_step * parts.network.s.encoder.max_length),
        tokens(parts.generation, parts.config, parts.network.s.vocabulary),
        encode(compile_encoder(parts.network)) {}

  Tensor for_network(const Tensor& features) const {
    return features.to(model->network.dtype()).to(model->network.device());
  }

  Memory hear(const Tensor& window) const {
    const Tensor states = encode(for_network(window).unsqueeze(0));
    return model->remember(states, {states.size(1)});
  }

  std::string most_likely_language(const Memory& memory) const {
    if (tokens.languages.empty()) return "en";
    const std::vector<float> logits =
        model->generator.logits_after({model->start_token}, memory).to_vector<float>();
    const auto logit_of = [&](const auto& language) { return logits[language.second]; };
    return std::ranges::max_element(tokens.languages, {}, logit_of)->first;
  }

  /// A user's prompt and the start token. The prompt may take half of the context.
  Tokens opening(const std::string& prompt) const {
    const std::string text = without_outer_spaces(prompt);
    if (text.empty()) return {model->start_token};
    if (!tokens.earlier_text)
      fail(ErrorKind::unsupported, "the model's settings lack prev_sot_token_id, for a prompt");
    Tokens all = plain_tokens(' ' + text);
    if (const std::int64_t most = model->network.s.decoder.max_length / 2 - 1;
        std::ssize(all) > most)
      fail(ErrorKind::argument, "the prompt has {} tokens, and may have {}", all.size(), most);
    all.insert(all.begin(), *tokens.earlier_text);
    all.push_back(model->start_token);
    return all;
  }

  Tokens plain_tokens(std::string_view text) const {
    return model->tokenizer.encode(
        text, {.add_special_tokens = false, .plain_ranges = {{0, text.size()}}});
  }

  std::string text_of(Tokens written) const {
    std::erase_if(written, [&](std::int64_t id) { return id >= tokens.timestamps.end_of_text; });
    return without_outer_spaces(model->tokenizer.decode(written));
  }

  double seconds(std::int64_t frames) const {
    return static_cast<double>(frames * mel.hop) / static_cast<double>(mel.sample_rate);
  }

  const Parts* model;
  MelSettings mel;
  TaskTokens tokens;
  Compiled<Tensor> encode;
};

Transcriber::Transcriber(const Source& source, const ModelOptions& options)
    : EncoderDecoder(std::make_shared<const Parts>(
          source, read_config(source, options, {"whisper"}), options)),
      speech_(std::make_shared<const Speech>(parts())) {}

Transcript Transcriber::transcribe(const Audio& audio, const TranscribeOptions& options) const {
  const NoGrad no_grad;
  const Speech& speech = *speech_;
  const TaskTokens& tokens = speech.tokens;
  parts().generation.require_off({"condition_on_prev_tokens", "compression_ratio_threshold",
                                  "logprob_threshold", "no_speech_threshold"});
  std::optional<std::string> language =
      options.language ? tokens.known_language(*options.language) : tokens.default_language;
  const bool translates = options.translate.value_or(tokens.translates_by_default);
  const Tokens opening = speech.opening(options.prompt);
  GenerateOptions settings;
  settings.search.beams = options.beams;
  settings.search.beams = parts().generator.beams_for(settings);

  Spectrogram spectrogram(audio, speech.mel);
  const bool has_timestamps = options.timestamps || spectrogram.frames() > speech.mel.frames ||
                              parts().generation["return_timestamps"].flag(false);
  if (has_timestamps) settings.mask_logits = timestamp_rules(tokens.timestamps);
  Transcript transcript;
  transcript.duration = double(spectrogram.samples()) / double(speech.mel.sample_rate);
  Tokens all_written;

  // The silence that a short recording is padded with gets no window of its own.
  for (std::int64_t seek = 0;
       seek < spectrogram.frames() && speech.seconds(seek) < transcript.duration;) {
    if (options.on_progress) options.on_progress(speech.seconds(seek), transcript.duration);
    const Memory memory = speech.hear(spectrogram.window(seek));
    if (!language) language = speech.most_likely_language(memory);
    transcript.language = *language;
    Tokens prompt = opening;
    for (const std::int64_t id : tokens.prompt(*language, translates, has_timestamps))
      prompt.push_back(id);
    // Whisper's max_length leaves out the prompt.
    const std::int64_t room = parts().network.s.decoder.max_length - std::ssize(prompt);
    settings.max_tokens = std::min(parts().generator.default_max_tokens(0).value_or(room), room);
    const Tokens written = parts().generator.complete_each(memory, prompt, settings)[0].tokens;

    const std::int64_t frames = std::min(speech.mel.frames, spectrogram.frames() - seek);
    const HeardWindow heard = split_phrases(written, tokens.timestamps, frames / frames_per_step);
    const auto time_of = [&](std::int64_t step) {
      return std::min(speech.seconds(seek + step * frames_per_step), transcript.duration);
    };
    for (const Phrase& phrase : heard.phrases) {
      all_written.insert(all_written.end(), phrase.tokens.begin(), phrase.tokens.end());
      std::string text = speech.text_of(phrase.tokens);
      if (text.empty()) continue;
      transcript.segments.push_back(
          {time_of(phrase.start), time_of(phrase.end), std::move(text), phrase.tokens});
      if (options.on_segment) options.on_segment(transcript.segments.back());
    }
    seek += heard.resume_at ? *heard.resume_at * frames_per_step : frames;
  }
  if (options.on_progress) options.on_progress(transcript.duration, transcript.duration);
  transcript.text = speech.text_of(std::move(all_written));
  return transcript;
}

Tensor Transcriber::features(const Audio& audio) const {
  const MelSettings& mel = speech_->mel;
  Spectrogram spectrogram(audio, mel);
  if (spectrogram.frames() > mel.frames) {
    fail(ErrorKind::argument, "the audio lasts {} s, and a window only {} s",
         speech_->seconds(spectrogram.frames()), speech_->seconds(mel.frames));
  }
  return speech_->for_network(spectrogram.window(0));
}

Tokens Transcriber::labels(std::string_view text, const std::optional<std::string>& language,
                           bool translate) const {
  const TaskTokens& tokens = speech_->tokens;
  if (!language && !tokens.languages.empty())
    fail(ErrorKind::argument, "the labels of a multilingual model need a language");
  Tokens all = tokens.prompt(tokens.known_language(language.value_or("en")), translate,
                             /*has_timestamps=*/false);
  for (const std::int64_t id : speech_->plain_tokens(text)) all.push_back(id);
  all.push_back(tokens.timestamps.end_of_text);
  return all;
}

std::vector<std::string> Transcriber::languages() const { return speech_->tokens.codes(); }

}  // namespace weft::models
