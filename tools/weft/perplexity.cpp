// weft perplexity. The windows, and the tokens that count in each, are llama-perplexity's.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include <weft/models/decoder.h>
#include <weft/ops/creation.h>
#include <weft/ops/loss.h>
#include <weft/os.h>

#include "commands.h"
#include "console.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

constexpr std::int64_t usual_window = 512;
/// The most logits that are held at once, whatever the window and the vocabulary.
constexpr std::int64_t max_logits = 1 << 24;

/// The mean and the variance of the tokens' losses, by Welford's method.
class LossStatistics {
 public:
  void add(double loss) {
    if (!std::isfinite(loss)) throw std::runtime_error("the model's logits are not finite");
    const double change = loss - mean_;
    mean_ += change / ++count_;
    squares_ += change * (loss - mean_);
  }

  double count() const { return count_; }
  /// The perplexity and its standard error.
  std::string summary() const {
    const double error_of_mean = std::sqrt(squares_ / (count_ - 1) / count_);
    return fmt::format("{:.4f} +/- {:.4f}", std::exp(mean_), std::exp(mean_) * error_of_mean);
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

/// The first half of a window is only context, so that every token that counts has much of that.
void score_window(Sequence& sequence, const Tokens& window, std::int64_t rows_at_once,
                  LossStatistics& losses) {
  const auto part = [&](std::int64_t first, std::int64_t last) {
    return Tokens(window.begin() + first, window.begin() + last);
  };
  const std::int64_t size = std::ssize(window);
  sequence.truncate(0);
  sequence.append(part(0, size / 2));
  for (std::int64_t first = size / 2; first < size - 1; first += rows_at_once) {
    const std::int64_t last = std::min(first + rows_at_once, size - 1);
    const Tensor logits = sequence.append_all(part(first, last)).to(DType::f32);
    const Tensor targets = tensor(part(first + 1, last + 1)).to(logits.device());
    const Tensor each = cross_entropy(logits, targets, {.reduction = Reduction::none});
    for (const float loss : each.to(Device()).to_vector<float>()) losses.add(loss);
  }
}

}  // namespace

void measure_perplexity(const ModelArguments& model, const PerplexityArguments& arguments) {
  // In a smaller window only one token would count, which gives no standard error.
  constexpr std::int64_t least_window = 5;
  if (arguments.context.value_or(least_window) < least_window)
    throw std::runtime_error(fmt::format("--context must be {} or more", least_window));
  if (arguments.windows == 0) throw std::runtime_error("--windows must be 1 or more");
  const ModelOptions options = options_of(model);
  const Source source = source_of(model);
  const std::string text =
      arguments.path == "-" ? text_or_input("-") : text_of_file(arguments.path);
  const Tokenizer tokenizer(source);
  const Tokens tokens = tokenizer.encode(text, {.plain_ranges = {{0, text.size()}}});
  const Decoder decoder(source, options);

  const std::int64_t size =
      arguments.context.value_or(std::min(usual_window, decoder.context_length()));
  if (size > decoder.context_length()) {
    throw std::runtime_error(fmt::format("--context is {}, and the model sees at most {} tokens",
                                         size, decoder.context_length()));
  }
  const std::int64_t count = std::min(std::ssize(tokens) / size, arguments.windows);
  if (count == 0) {
    throw std::runtime_error(
        fmt::format("the text has {} tokens, and a window has {}; give a smaller --context",
                    tokens.size(), size));
  }

  // If the tokenizer puts a start token before a text, each window begins with that.
  const Tokens frame = tokenizer.encode("");
  const bool has_start = !frame.empty() && frame[0] == tokens[0];
  const std::int64_t rows_at_once =
      std::max<std::int64_t>(max_logits / decoder.vocabulary_size(), 1);
  const bool shows_progress = os::is_terminal(stderr);
  Sequence sequence(decoder, size);
  LossStatistics losses;
  for (std::int64_t number = 0; number < count; ++number) {
    Tokens window(tokens.begin() + number * size, tokens.begin() + (number + 1) * size);
    if (has_start) window[0] = frame[0];
    score_window(sequence, window, rows_at_once, losses);
    if (shows_progress)
      std::cerr << fmt::format("window {} of {}: {}\033[K\r", number + 1, count, losses.summary());
  }
  std::cerr << fmt::format("{:.0f} tokens scored, in {} {} of {}{}\n", losses.count(), count,
                           count == 1 ? "window" : "windows", size, shows_progress ? "\033[K" : "");
  print_now(losses.summary() + '\n');
}
