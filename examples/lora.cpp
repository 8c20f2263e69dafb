// Fine-tunes a pretrained decoder on a text file with LoRA: its weights stay frozen, and each
// projection learns a correction of low rank.
//
//   lora openai-community/gpt2 book.txt adapters.safetensors
//
// The frozen weights may be quantized, which takes far less memory: give a GGUF file, or after the
// number of steps a format such as q4_k.

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>

#include <weft/models.h>
#include <weft/weft.h>

using namespace weft;

namespace {

constexpr std::int64_t rank = 8;
constexpr double alpha = 16;
constexpr std::int64_t batch_size = 4;
constexpr std::int64_t window = 64;

/// It starts as zero, so that training starts from the pretrained model.
struct LowRank : nn::Module {
  LowRank(std::int64_t in, std::int64_t out)
      : down(add("down", nn::Linear(in, rank, {.bias = false}))),
        up(add("up", nn::Linear(zeros({out, rank})))) {}

  Tensor operator()(const Tensor& x) const { return up(down(x) * (alpha / rank)); }

  nn::Linear down;
  nn::Linear up;
};

/// Without what Windows adds: a byte-order mark, and a carriage return in each line.
std::string read_text(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  for (std::string line; std::getline(file, line); text += line + '\n') {
    if (line.ends_with('\r')) line.pop_back();
  }
  if (!file.eof()) throw std::runtime_error("cannot read '" + path + "'");
  return std::string(without_byte_order_mark(text));
}

void fine_tune(const models::Source& source, const std::string& text, const std::string& output,
               int steps, const std::optional<BlockFormat>& format) {
  const models::Tokenizer tokenizer(source);
  const models::Tokens tokens = tokenizer.encode(text);
  if (tokens.size() < 3) throw std::runtime_error("the text is too short to learn from");

  const models::Decoder model(source);
  if (format) nn::quantize(model, *format);
  for (const auto& [name, in, out] : model.projections()) model.add_adapter(name, LowRank(in, out));
  StateDict adapters;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.requires_grad()) adapters[name] = parameter;
  }
  // A path that cannot be written shows now, and not after the training.
  const std::filesystem::path target = output;
  const std::filesystem::path trial =
      target.parent_path() / (".trial-" + target.filename().string());
  save(trial, {});
  std::filesystem::remove(trial);

  const optim::AdamW adam(model.trainable_parameters(), {.lr = 1e-3});
  const auto step = compile([&](const Tensor& batch) {
    const Tensor logits = model(batch.slice(1, 0, -1));
    const Tensor loss = cross_entropy(logits.flatten(0, 1), batch.slice(1, 1).flatten());
    adam.step(backward(loss));
    return loss.detach();
  });
  const std::int64_t length = std::min({window, model.context_length(), std::ssize(tokens) - 1});
  const Tensor windows = tensor(tokens).unfold(0, length + 1, 1);
  for (int number = 1; number <= steps; ++number) {
    const double loss =
        step(index_select(windows, 0, randint(0, windows.size(0), {batch_size}))).item();
    if (number == 1 || number % 10 == 0)
      std::cerr << "step " << number << ": loss " << loss << '\n';
  }
  // To use them again, add the same adapters, and load the file with {.strict = false}.
  save(output, adapters);

  const models::Tokens prompt(tokens.begin(),
                              tokens.begin() + std::min<std::int64_t>(length / 2, 8));
  std::cout << tokenizer.decode(prompt)
            << tokenizer.decode(model.generate(prompt, {.max_tokens = 40})) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view count = argc > 4 ? argv[4] : "100";
  int steps = 0;
  if (argc < 4 || argc > 6 ||
      std::from_chars(count.data(), count.data() + count.size(), steps).ptr !=
          count.data() + count.size() ||
      steps < 1) {
    std::cerr << "usage: lora MODEL TEXT_FILE ADAPTERS.safetensors [STEPS [FORMAT]]\n";
    return 2;
  }
  try {
    const auto format = argc > 5 ? std::optional(BlockFormat::named(argv[5])) : std::nullopt;
    fine_tune(argv[1], read_text(argv[2]), argv[3], steps, format);
  } catch (const std::exception& error) {
    std::cerr << "lora: " << error.what() << '\n';
    return 1;
  }
}
