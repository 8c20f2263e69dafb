#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>

#include <weft/models.h>
#include <weft/ops/reduction.h>

#include "commands.h"
#include "console.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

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

  std::vector<Clock::time_point> times;
  GenerateOptions generation = {arguments.max_tokens};
  generation.sampling = sampling_of(arguments.sampling);
  generation.repetition_penalty = arguments.sampling.repetition_penalty;
  generation.stop_strings = stop_strings_of(arguments.sampling);
  generation.tokenizer = tokenizer;
  generation.on_token = [&](std::int64_t) {
    times.push_back(Clock::now());
    return true;
  };
  generation.on_text = [](std::string_view piece) {
    print_now(piece);
    return true;
  };
  const FinishReason reason = decoder.complete(prompt, generation).finish_reason;
  print_now("\n");

  const std::int64_t count = std::ssize(times);
  std::string report = fmt::format("{} {}", count, count == 1 ? "token" : "tokens");
  if (count > 0) report += fmt::format(", the first after {:.2f} s", seconds(times[0] - start));
  if (count > 1)
    report += fmt::format(", then {:.1f} tokens/s",
                          static_cast<double>(count - 1) / seconds(times.back() - times[0]));
  if (reason == FinishReason::context_full)
    report += fmt::format("; the model's context of {} tokens is full", decoder.context_length());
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
