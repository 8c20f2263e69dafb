// weft generate: a decoder continues a text, and a T5 or a BART writes one for it.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iostream>

#include <weft/json.h>
#include <weft/models/decoder.h>
#include <weft/models/loading.h>
#include <weft/models/tasks.h>
#include <weft/models/text_to_text.h>

#include "bulk.h"
#include "commands.h"
#include "console.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

/// What is called as a text grows.
struct Listeners {
  std::function<bool(std::int64_t)> on_token = {};
  std::function<bool(std::string_view)> on_text = {};
};

/// Either kind of model, with the command line's options.
struct TextWriter {
  std::function<std::vector<GenerateResult>(const std::vector<std::string>&, const Listeners&)>
      write;
  /// Writes no token, which finds the faults that every text would meet.
  std::function<void()> rehearse;
  std::size_t lines_at_once = 1;
  std::int64_t context_length = 0;  ///< Of a decoder, whose prompt counts towards it.
};

template <class Options>
Options generation_options_of(const GenerateArguments& arguments) {
  Options options;
  if (arguments.max_tokens) options.max_tokens = *arguments.max_tokens;
  options.sampling = sampling_of(arguments.sampling);
  options.repetition_penalty = arguments.sampling.repetition_penalty;
  options.stop_strings = stop_strings_of(arguments.sampling);
  options.search = {.beams = arguments.beams,
                    .length_penalty = arguments.length_penalty,
                    .min_tokens = arguments.min_tokens,
                    .no_repeat_ngram_size = arguments.no_repeat_ngram_size};
  return options;
}

template <class Options>
Options with_listeners(Options options, const Listeners& listeners) {
  options.on_token = listeners.on_token;
  options.on_text = listeners.on_text;
  return options;
}

TextWriter decoder_writer(const Source& source, const ModelArguments& model,
                          const GenerateArguments& arguments) {
  const Decoder decoder(source, options_of(model));
  if (arguments.truncate) throw std::runtime_error("--truncate is only for T5 and BART");
  quantize_as_asked(decoder, model);
  auto options = generation_options_of<GenerateOptions>(arguments);
  options.tokenizer = Tokenizer(source);
  const auto write = [=](const std::vector<std::string>& texts, const Listeners& listeners) {
    std::vector<GenerateRequest> requests;
    requests.reserve(texts.size());
    for (const std::string& text : texts)
      requests.push_back({options.tokenizer->encode(text), with_listeners(options, listeners)});
    return decoder.complete_batch(requests);
  };
  const auto rehearse = [=]() mutable {
    options.max_tokens = 0;
    decoder.complete({0}, options);
  };
  return {write, rehearse, 16, decoder.context_length()};
}

TextWriter text_to_text_writer(const Source& source, const ModelArguments& model,
                               const GenerateArguments& arguments) {
  const TextToText network(source, options_of(model));
  quantize_as_asked(network, model);
  auto options = generation_options_of<TextToTextOptions>(arguments);
  options.truncate = arguments.truncate;
  const auto write = [=](const std::vector<std::string>& texts, const Listeners& listeners) {
    return network.complete_batch(texts, with_listeners(options, listeners));
  };
  const auto rehearse = [=]() mutable {
    options.max_tokens = 0;
    network.complete("a", options);
  };
  return {write, rehearse, 128};  // It sorts them into smaller batches of like lengths.
}

/// `has_rate` is false if the tokens may all come at the end, as those of a beam search do.
void stream_text(const TextWriter& writer, const std::string& text, Clock::time_point start,
                 bool has_rate) {
  std::vector<Clock::time_point> times;
  const auto on_token = [&](std::int64_t) {
    times.push_back(Clock::now());
    return true;
  };
  const auto on_text = [](std::string_view piece) {
    print_now(piece);
    return true;
  };
  const GenerateResult result = writer.write({text}, {on_token, on_text})[0];
  print_now("\n");

  using Seconds = std::chrono::duration<double>;
  const std::int64_t count = std::ssize(times);
  std::string report = fmt::format("{} {}", count, count == 1 ? "token" : "tokens");
  if (count > 0)
    report += fmt::format(", the first after {:.2f} s", Seconds(times[0] - start).count());
  if (count > 1 && has_rate) {
    report += fmt::format(", then {:.1f} tokens/s", static_cast<double>(count - 1) /
                                                        Seconds(times.back() - times[0]).count());
  }
  if (result.finish_reason == FinishReason::context_full) {
    report += fmt::format("; the model's context of {} tokens is full",
                          writer.context_length > 0 ? writer.context_length : count);
  }
  std::cerr << report << '\n';
}

Result result_of_generation(const GenerateResult& written) {
  constexpr std::array reasons = {"stop_token", "stop_string", "callback", "max_tokens",
                                  "context_full"};
  return {
      on_one_line(written.text) + '\n',
      fmt::format(R"("text": {}, "tokens": {}, "finish_reason": "{}")", json::quote(written.text),
                  written.tokens.size(), reasons[static_cast<std::size_t>(written.finish_reason)]),
      ""};
}

}  // namespace

void generate_text(const ModelArguments& model, const BulkArguments& prompts,
                   const GenerateArguments& arguments) {
  const Clock::time_point start = Clock::now();
  require_usable(options_of(model));
  const Source source = source_of(model);
  BulkArguments texts = prompts;
  for (std::string& text : texts.items) text = text_or_input(text);
  const bool has_encoder = std::ranges::count(tasks_of(source), Task::text_to_text) > 0;
  const TextWriter writer = has_encoder ? text_to_text_writer(source, model, arguments)
                                        : decoder_writer(source, model, arguments);
  if (!texts.items.empty() && !texts.json) {
    const bool has_rate = arguments.beams ? *arguments.beams == 1 : !has_encoder;
    return stream_text(writer, texts.items[0], start, has_rate);
  }
  writer.rehearse();
  const auto task = [&](const std::vector<Item>& items) {
    std::vector<Result> results;
    for (const GenerateResult& written : writer.write(texts_of(items), {}))
      results.push_back(result_of_generation(written));
    return results;
  };
  run_in_bulk(texts, task,
              {.max_items = writer.lines_at_once, .noun = "prompt", .skips_blank_lines = true});
}
