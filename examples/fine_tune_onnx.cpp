// Fine-tunes a classifier from an ONNX file, and saves its weights.
//
//   fine_tune_onnx model.onnx data.npz tuned.safetensors
//
// The data has a tensor for each of the model's inputs, under its name, and the i64 "labels". Each
// has one row for each sample. The model's first output is its logits.

#include <weft/weft.h>

#include <iostream>
#include <sstream>

#include <weft/onnx.h>

using namespace weft;

namespace {

constexpr std::int64_t batch_size = 16;

void fine_tune(const onnx::Model& model, const StateDict& data, int steps, double learning_rate) {
  const Tensor& labels = data.at("labels");
  for (const auto& [name, values] : data) {
    if (values.size(0) != labels.size(0))
      throw std::runtime_error("'" + name + "' does not have one row for each label");
  }

  // The parameters start frozen. To train only some, call this on those.
  model.requires_grad_();
  const optim::AdamW adam(model.trainable_parameters(), {.lr = learning_rate});
  for (int step = 1; step <= steps; ++step) {
    const Tensor rows = randint(0, labels.size(0), {batch_size});
    Tensors batch;
    for (const onnx::Port& port : model.inputs())
      batch.push_back(index_select(data.at(port.name), 0, rows));
    const Tensor loss = cross_entropy(model(batch)[0], index_select(labels, 0, rows));
    adam.step(backward(loss));
    if (step == 1 || step % 10 == 0)
      std::cerr << "step " << step << ": loss " << loss.item() << '\n';
  }
}

template <class Number>
bool read_positive(const char* text, Number& number) {
  std::istringstream stream(text);
  return stream >> number && stream.eof() && number > 0;
}

}  // namespace

int main(int argc, char** argv) {
  int steps = 100;
  double learning_rate = 1e-4;
  if (argc < 4 || argc > 6 || (argc > 4 && !read_positive(argv[4], steps)) ||
      (argc > 5 && !read_positive(argv[5], learning_rate))) {
    std::cerr << "usage: fine_tune_onnx MODEL.onnx DATA WEIGHTS.safetensors [STEPS [RATE]]\n";
    return 2;
  }
  try {
    const onnx::Model model(argv[1]);
    fine_tune(model, load(argv[2]), steps, learning_rate);
    // To use them, load the ONNX file again, and call load_state_dict(load(path)).
    save(argv[3], model.state_dict());
  } catch (const std::exception& error) {
    std::cerr << "fine_tune_onnx: " << error.what() << '\n';
    return 1;
  }
}
