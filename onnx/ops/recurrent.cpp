// The recurrent ops. The host drives their steps, so that no length needs a plan of its own.

#include <algorithm>
#include <cmath>

#include "ops/activations.h"

namespace weft::onnx {
namespace {

/// What one direction of a layer computes with.
struct Direction {
  /// Activation number `index` of the direction, of `x` after any clipping.
  Tensor activate(int index, const Tensor& x) const {
    return activations[index](clip ? clamp(x, -*clip, *clip) : x);
  }

  std::span<const Activation> activations;
  std::optional<double> clip;
  Tensor recurrence;       ///< [gates * hidden, hidden]
  Tensor recurrence_bias;  ///< It may be absent, and so may the next.
  Tensor peepholes;
};

/// Advances the states, of which the first is the hidden one. `input` is the input's share of the
/// gates.
using Cell = std::function<Tensors(const Direction&, const Tensor& input, const Tensors& states)>;

class Recurrence {
 public:
  Recurrence(NodeReader& node, std::vector<std::string> usual_activations, int state_count,
             Cell cell)
      : order_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        is_batch_first_(node.flag("layout")),
        hidden_size_(node.maybe_integer("hidden_size")),
        clip_(node.maybe_number("clip")),
        state_count_(state_count),
        cell_(std::move(cell)) {
    node.require_version(7);
    const std::size_t count = usual_activations.size() * directions();
    std::vector<std::string> names = node.texts("activations");
    const std::vector<double> all_alphas = node.numbers("activation_alpha");
    const std::vector<double> all_betas = node.numbers("activation_beta");
    std::span<const double> alphas = all_alphas;
    std::span<const double> betas = all_betas;
    if (!names.empty() && names.size() < count)
      fail(ErrorKind::format, "it needs {} activations, got {}", count, names.size());
    if (names.empty()) names = std::move(usual_activations);
    for (std::size_t i = 0; i < count; ++i)
      activations_.push_back(activation_named(names[i % names.size()], alphas, betas));
  }

  Results operator()(const Call& call) const {
    require_rank(call[0], 3, 3, "the input");
    require_rank(call[2], 3, 3, "the recurrent weight");
    if (call[1].size(0) != directions() ||
        hidden_size_.value_or(call[2].size(2)) != call[2].size(2))
      fail(ErrorKind::shape, "the weights {} and {} do not fit its attributes", call.spec(1),
           call.spec(2));
    std::vector<Tensors> outputs(1 + state_count_);
    for (int direction = 0; direction < directions(); ++direction) {
      const Tensors results = run_direction(call, direction);
      for (std::size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i]);
    }
    Tensors joined;
    for (const Tensors& each : outputs) {
      const Tensor whole = stack(each, -3).to(call.spec(0).dtype);
      joined.push_back(is_batch_first_ ? whole.movedim(-2, 0) : whole);
    }
    return joined;
  }

 private:
  int directions() const { return order_ == "bidirectional" ? 2 : 1; }

  /// The hidden state at each time, and then the last states.
  Tensors run_direction(const Call& call, int index) const {
    const auto own = [&](std::size_t position, int axis = 0) {
      return call.has(position) ? widened(call[position].select(axis, index)) : Tensor();
    };
    const Tensor x = widened(is_batch_first_ ? call[0].transpose(0, 1) : call[0]);
    const Tensors biases = call.has(3) ? own(3).unflatten(0, {2, -1}).unbind() : Tensors(2);
    const std::size_t count = activations_.size() / directions();
    const Direction direction{std::span(activations_).subspan(index * count, count), clip_, own(2),
                              biases[1], own(7)};
    const Shape state_shape = {x.size(1), direction.recurrence.size(1)};
    Tensors states;
    for (int i = 0; i < state_count_; ++i)
      states.push_back(call.has(5 + i) ? own(5 + i, is_batch_first_ ? 1 : 0)
                                       : new_zeros(x, state_shape));
    const std::int64_t length = x.size(0);
    const Shape lengths = call.has(4) ? call.integers(4) : Shape();
    if (call.has(4) &&
        (std::ssize(lengths) != x.size(1) ||
         std::ranges::any_of(lengths, [&](auto each) { return each < 0 || each > length; })))
      fail(ErrorKind::shape, "the lengths {} do not go with the input {}", lengths, call.spec(0));
    const std::int64_t shortest = lengths.empty() ? length : std::ranges::min(lengths);

    const Tensor inputs = linear(x, own(1), biases[0]);
    Tensors hidden(length);
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t time = order_ == "reverse" || index == 1 ? length - 1 - step : step;
      Tensors next = cell_(direction, inputs.select(0, time), states);
      hidden[time] = next[0];
      if (time >= shortest) {
        const Tensor is_running = call[4].reshape({-1, 1}) > time;
        hidden[time] = where(is_running, next[0], 0);
        for (int i = 0; i < state_count_; ++i) next[i] = where(is_running, next[i], states[i]);
      }
      states = std::move(next);
    }
    // An empty sequence ends in zeros, and not in its initial states, as in ONNX Runtime.
    for (int i = 0; i < state_count_ && shortest == 0 && call.has(4); ++i)
      states[i] = where(call[4].reshape({-1, 1}) > 0, states[i], 0);
    Tensors results = {length > 0 ? stack(hidden)
                                  : new_zeros(x, {0, state_shape[0], state_shape[1]})};
    results.append(states);
    return results;
  }

  std::string_view order_;
  bool is_batch_first_;
  std::optional<std::int64_t> hidden_size_;
  std::optional<double> clip_;
  int state_count_;
  Cell cell_;
  std::vector<Activation> activations_;
};

Tensor recurrent_share(const Direction& direction, const Tensor& hidden) {
  return linear(hidden, direction.recurrence, direction.recurrence_bias);
}

NodeFunction simple_rnn(NodeReader& node) {
  return Recurrence(node, {"Tanh"}, 1,
                    [](const Direction& layer, const Tensor& input, const Tensors& states) {
                      return Tensors{layer.activate(0, input + recurrent_share(layer, states[0]))};
                    });
}

/// Its gates are in the order update, reset, candidate.
NodeFunction gated_unit(NodeReader& node) {
  const bool resets_last = node.flag("linear_before_reset");
  return Recurrence(
      node, {"Sigmoid", "Tanh"}, 1,
      [=](const Direction& layer, const Tensor& input, const Tensors& states) {
        const Tensor& hidden = states[0];
        const std::int64_t size = hidden.size(1);
        const auto share = [&](const Tensor& x, std::int64_t first, std::int64_t count) {
          const Tensor& bias = layer.recurrence_bias;
          return linear(x, layer.recurrence.narrow(0, first, count),
                        bias.defined() ? bias.narrow(0, first, count) : bias);
        };
        const Tensor gates =
            layer.activate(0, input.narrow(1, 0, 2 * size) + share(hidden, 0, 2 * size));
        const Tensor reset = gates.narrow(1, size, size);
        const Tensor memory = resets_last ? reset * share(hidden, 2 * size, size)
                                          : share(reset * hidden, 2 * size, size);
        return Tensors{lerp(layer.activate(1, input.slice(1, 2 * size) + memory), hidden,
                            gates.narrow(1, 0, size))};
      });
}

/// Its gates are in the order input, output, forget, candidate, and its peepholes likewise.
NodeFunction long_short_term_memory(NodeReader& node) {
  const bool is_coupled = node.flag("input_forget");
  return Recurrence(
      node, {"Sigmoid", "Tanh", "Tanh"}, 2,
      [=](const Direction& layer, const Tensor& input, const Tensors& states) {
        const Tensors sums =
            (input + recurrent_share(layer, states[0])).unflatten(1, {4, -1}).unbind(1);
        const auto gate = [&](int index, const Tensor& cell) {
          if (!layer.peepholes.defined()) return layer.activate(0, sums[index]);
          return layer.activate(
              0, addcmul(sums[index], cell, layer.peepholes.view({3, -1}).select(0, index)));
        };
        const Tensor admitted = gate(0, states[1]);
        const Tensor kept = is_coupled ? 1 - admitted : gate(2, states[1]);
        const Tensor cell = addcmul(kept * states[1], admitted, layer.activate(1, sums[3]));
        return Tensors{gate(1, cell) * layer.activations[2](cell), cell};
      });
}

NodeFunction linear_attention(NodeReader& node) {
  node.accept({"chunk_size"});  // It is a hint for the implementation.
  const std::string_view rule =
      node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (rule.starts_with("gated") != node.has_input(4) ||
      rule.ends_with("delta") != node.has_input(5))
    fail(ErrorKind::format, "its decay and beta do not go with the rule '{}'", rule);
  const std::int64_t query_heads = node.count("q_num_heads", 1);
  const std::int64_t key_heads = node.count("kv_num_heads", 1);
  const std::int64_t stated_heads = node.count("v_num_heads", 0, 0);
  const std::int64_t heads = stated_heads > 0 ? stated_heads : key_heads;
  if (heads % key_heads != 0 ||
      (stated_heads > 0 ? query_heads != key_heads : query_heads % heads != 0))
    fail(ErrorKind::format, "its numbers of heads do not go together");
  return [=, stated_scale = node.number("scale", 0)](const Call& call) {
    // [time, batch, state heads, heads that share a state, features].
    const auto by_head = [&](std::size_t position, std::int64_t count) {
      require_rank(call[position], 3, 3, "each sequence");
      Tensor x = call[position].to(DType::f32).transpose(0, 1);
      x = x.unflatten(2, {count, x.size(2) / count});
      if (count < heads) x = repeat_interleave(x, heads / count, 2);
      return x.unflatten(2, {heads, x.size(2) / heads});
    };
    const Tensor queries = by_head(0, query_heads);
    const Tensor keys = by_head(1, key_heads);
    const Tensor values = by_head(2, heads);
    const Tensor decays = call.has(4) ? exp(by_head(4, heads)).transpose(3, 4) : Tensor();
    const Tensor rates =
        call.has(5) ? by_head(5, call.spec(5).size(-1) == 1 ? 1 : heads) : Tensor();
    const Shape shape = {keys.size(1), heads, keys.size(4), values.size(4)};
    Tensor state = call.has(3) ? call[3].to(DType::f32).reshape(shape) : new_zeros(keys, shape);
    Tensors outputs = {new_zeros(keys, {shape[0], 0, queries.size(3) * heads * shape[3]})};
    Tensors states = {state.unsqueeze(1).narrow(1, 0, 0)};
    for (std::int64_t time = 0; time < keys.size(0); ++time) {
      const Tensor key = keys.select(0, time);
      Tensor value = values.select(0, time);
      if (decays.defined()) state = state * decays.select(0, time);
      if (rates.defined()) value = rates.select(0, time) * (value - matmul(key, state));
      state = addcmul(state, key.transpose(2, 3), value);
      outputs.push_back(matmul(queries.select(0, time), state).flatten(1).unsqueeze(1));
      if (call.wants(2)) states.push_back(state.unsqueeze(1));
    }
    const double scale = stated_scale != 0 ? stated_scale : 1 / std::sqrt(shape[2]);
    const DType state_dtype = call.spec(call.has(3) ? 3 : 0).dtype;
    return Tensors{(cat(outputs, 1) * scale).to(call.spec(0).dtype), state.to(state_dtype),
                   cat(states, 1).to(state_dtype)};
  };
}

}  // namespace

Definitions recurrent_ops() {
  constexpr OpFacts driven = {.kind = OpKind::driven, .weights = {1, 2, 3}, .fixed = {5, 6}};
  return {
      {"GRU", gated_unit, 3, 6, driven},
      {"LinearAttention", linear_attention, 3, 6, {.kind = OpKind::driven}},
      {"LSTM", long_short_term_memory, 3, 8, driven},
      {"RNN", simple_rnn, 3, 6, driven},
  };
}

}  // namespace weft::onnx
