// Fine-tunes a pretrained text encoder as a classifier, and saves a folder that `weft classify` and
// transformers load.
//
//   fine_tune_classifier distilbert/distilbert-base-uncased reviews.tsv tuned
//
// Each line of the data is a label, a tab and a text.

#include <weft/weft.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>

#include <weft/models.h>

using namespace weft;

namespace {

constexpr std::int64_t batch_size = 16;

struct Samples {
  std::vector<std::string> labels;
  std::vector<std::string> texts;
  std::vector<std::int64_t> targets;  ///< For each text, the index of its label.
};

Samples read_samples(const std::string& path) {
  std::ifstream file(path);
  Samples samples;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    if (number == 1 && line.starts_with("\uFEFF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    const std::size_t tab = line.find('\t');
    if (tab == std::string::npos) {
      throw std::runtime_error("line " + std::to_string(number) + " of '" + path +
                               "' has no tab between a label and a text");
    }
    const std::string label = line.substr(0, tab);
    samples.targets.push_back(std::ranges::find(samples.labels, label) - samples.labels.begin());
    if (samples.targets.back() == std::ssize(samples.labels)) samples.labels.push_back(label);
    samples.texts.push_back(line.substr(tab + 1));
  }
  if (samples.labels.size() < 2)
    throw std::runtime_error("'" + path + "' should be a file with texts of two labels or more");
  return samples;
}

Tensor loss_of(const models::TextClassifier& model, const Samples& samples, const Tensor& rows) {
  std::vector<std::string> texts;
  std::vector<std::int64_t> targets;
  for (const std::int64_t row : rows.to_vector<std::int64_t>()) {
    texts.push_back(samples.texts[row]);
    targets.push_back(samples.targets[row]);
  }
  const models::Tokenizer& tokenizer = model.tokenizer();
  const models::PaddedBatch batch =
      tokenizer.pad(tokenizer.tokenize_batch(texts, {.max_length = model.max_length()}));
  return cross_entropy(model(batch.input_ids, {batch.attention_mask}), tensor(targets));
}

void fine_tune(const models::TextClassifier& model, const Samples& samples, int epochs,
               double learning_rate) {
  const std::int64_t count = std::ssize(samples.texts);
  const std::int64_t batches = (count + batch_size - 1) / batch_size;
  const optim::AdamW adam(model.trainable_parameters(), {.lr = learning_rate});
  const optim::LinearLR schedule(
      adam, {.start_factor = 1, .end_factor = 0, .total_iters = epochs * batches});
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    double total = 0;
    for (const Tensor& rows : randperm(count).split(batch_size)) {
      const Tensor loss = loss_of(model, samples, rows);
      Gradients gradients = backward(loss);
      optim::clip_grad_norm_(gradients, 1);
      adam.step(gradients);
      schedule.step();
      total += loss.item();
    }
    std::cerr << "epoch " << epoch << ": loss " << total / static_cast<double>(batches) << '\n';
  }
}

template <class Number>
bool read_positive(const char* text, Number& number) {
  std::istringstream stream(text);
  return stream >> number && stream.eof() && number > 0;
}

}  // namespace

int main(int argc, char** argv) {
  int epochs = 3;
  double learning_rate = 5e-5;
  if (argc < 4 || argc > 6 || (argc > 4 && !read_positive(argv[4], epochs)) ||
      (argc > 5 && !read_positive(argv[5], learning_rate))) {
    std::cerr << "usage: fine_tune_classifier MODEL DATA.tsv FOLDER [EPOCHS [RATE]]\n";
    return 2;
  }
  try {
    manual_seed(0);
    const Samples samples = read_samples(argv[2]);
    const auto model = models::TextClassifier::with_new_head(argv[1], samples.labels);
    fine_tune(model, samples, epochs, learning_rate);
    model.save(argv[3]);
  } catch (const std::exception& error) {
    std::cerr << "fine_tune_classifier: " << error.what() << '\n';
    return 1;
  }
}
