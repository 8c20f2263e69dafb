#pragma once

#include <cstdint>
#include <vector>

#include <weft/nn/module.h>

#pragma GCC visibility push(default)

// Sequences are [length, batch, features], and states [num_layers * directions, batch,
// hidden_size]. Both may leave out the batch. A state that is not given starts as zeros.

namespace weft::nn {

struct RecurrentOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Sequences are [batch, length, features]. States are unchanged.
  double dropout = 0;        ///< Between layers, in training mode.
  bool bidirectional = false;
};

/// What `LSTM` and `GRU` share: the weights, named as in PyTorch (`weight_ih_l0`), and the walk
/// over layers, directions and time.
class Recurrent : public Module {
 protected:
  /// The next states, the hidden one first, from the projections of the input and the hidden state.
  using Cell = Tensors (*)(const Tensor& from_input, const Tensor& from_hidden,
                           const Tensors& states);

  Recurrent(const char* name, std::int64_t gates, std::int64_t input_size, std::int64_t hidden_size,
            const RecurrentOptions& options);

  /// The output, and then each final state.
  Tensors run(Cell cell, const Tensor& x, const Tensors& initial) const;

 private:
  std::vector<Tensors> add_weights(std::int64_t gates, std::int64_t input_size,
                                   std::int64_t hidden_size);

  const char* name_;
  RecurrentOptions options_;
  /// For each layer and direction: the input and hidden weights, and then their biases.
  const std::vector<Tensors> weights_;
};

struct LSTMResult {
  Tensor output;  ///< The last layer's hidden state at each step, with the directions joined.
  Tensor h;       ///< The final hidden states.
  Tensor c;       ///< The final cell states.
};

/// Long short-term memory: `auto [output, h, c] = lstm(x);`
class LSTM : public Recurrent {
 public:
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});

  LSTMResult operator()(const Tensor& x, const Tensor& h = {}, const Tensor& c = {}) const;
};

struct GRUResult {
  Tensor output;  ///< The last layer's hidden state at each step, with the directions joined.
  Tensor h;       ///< The final hidden states.
};

/// Gated recurrent units: `auto [output, h] = gru(x);`
class GRU : public Recurrent {
 public:
  GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});

  GRUResult operator()(const Tensor& x, const Tensor& h = {}) const;
};

}  // namespace weft::nn

#pragma GCC visibility pop
