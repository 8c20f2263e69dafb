#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>
#include <random>

#include <weft/models.h>
#include <weft/ops/reduction.h>

#include "commands.h"
#include "console.h"

using namespace weft;
using namespace weft::models;

namespace {

Source source_of(const ModelArguments& model) {
  return {model.name, {model.revision, DownloadMeter()}};
}

ModelOptions options_of(const ModelArguments& model) {
  return {model.device == "best" ? Device::best() : Device(model.device), dtype_named(model.dtype)};
}

SamplingOptions sampling_of(const GenerateArguments& arguments) {
  const bool is_limited = arguments.top_k != 0 || arguments.top_p != 1;
  const std::uint64_t seed = arguments.seed ? *arguments.seed : std::random_device()();
  return {arguments.temperature.value_or(is_limited ? 1 : 0), arguments.top_k, arguments.top_p,
          Generator(seed)};
}

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

void generate_text(const ModelArguments& model, const GenerateArguments& arguments) {
  const Clock::time_point start = Clock::now();
  const ModelOptions options = options_of(model);
  const Source source = source_of(model);
  const std::string text = text_or_input(arguments.prompt);
  const Decoder decoder(source, options);
  const Tokenizer tokenizer(source);
  const Tokens prompt = tokenizer.encode(text);

  TextStream stream(tokenizer, prompt, {.skip_special_tokens = true});
  std::vector<Clock::time_point> times;
  const auto on_token = [&](std::int64_t token) {
    print_now(stream.put(token));
    times.push_back(Clock::now());
    return true;
  };
  decoder.generate(
      prompt,
      {arguments.max_tokens, sampling_of(arguments), arguments.repetition_penalty, {}, on_token});
  print_now(stream.finish() + '\n');

  const std::int64_t count = std::ssize(times);
  std::string report = fmt::format("{} {}", count, count == 1 ? "token" : "tokens");
  if (count > 0) report += fmt::format(", the first after {:.2f} s", seconds(times[0] - start));
  if (count > 1)
    report += fmt::format(", then {:.1f} tokens/s",
                          static_cast<double>(count - 1) / seconds(times.back() - times[0]));
  if (count < arguments.max_tokens &&
      std::max<std::int64_t>(std::ssize(prompt), 1) + count > decoder.context_length()) {
    report += fmt::format("; the model's context of {} tokens is full", decoder.context_length());
  }
  std::cerr << report << '\n';
}

void embed_texts(const ModelArguments& model, std::vector<std::string> texts) {
  if (std::ranges::count(texts, "-") > 1)
    throw std::runtime_error("only one text can come from the standard input");
  const Encoder encoder(source_of(model), options_of(model));
  for (std::string& text : texts) text = text_or_input(text);
  const Tensor rows = encoder.embed(texts).to(Device());
  if (encoder.drops_head())
    std::cerr << "the model's classification head is left out, so these are not its scores\n";
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (!encoder.truncates(texts[i])) continue;
    std::cerr << fmt::format("text {} is truncated, since the model reads only {} tokens\n", i + 1,
                             encoder.max_length());
  }
  if (any_nonfinite(rows).item<bool>())
    throw std::runtime_error("the model's results are not finite");
  for (const Tensor& row : rows.unbind())
    std::cout << fmt::format("[{}]\n", fmt::join(row.to_vector<float>(), ", "));
}

void tokenize_text(const ModelArguments& model, const std::string& text) {
  const Tokenizer tokenizer(source_of(model));
  std::cout << fmt::format("[{}]\n", fmt::join(tokenizer.encode(text_or_input(text)), ", "));
}

void classify_images(const ModelArguments& model, const std::vector<std::string>& paths) {
  const Classifier classifier(source_of(model), options_of(model));
  for (const std::string& path : paths) {
    const std::vector<Prediction> predictions = classifier.classify(read_image(path));
    if (paths.size() > 1) std::cout << on_one_line(path) << ":\n";
    for (const Prediction& each : predictions)
      print_now(fmt::format("{:.4f}  {}\n", each.probability, on_one_line(each.label)));
  }
}
