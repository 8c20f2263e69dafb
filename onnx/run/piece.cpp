#include "run/piece.h"

#include <algorithm>

#include "errors.h"

namespace weft::onnx {
namespace {

/// The sets of sizes for which a piece keeps its plans.
constexpr std::size_t most_plans = 32;

template <class T>
void append_bytes(std::string& key, const T* values, std::size_t count) {
  if (count > 0) key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

}  // namespace

Piece::Piece(std::vector<Node> nodes, const ValueTable& values,
             const std::function<bool(ValueId)>& is_on_host,
             const std::function<bool(ValueId)>& is_wanted, const std::optional<PlanCache>& cache)
    : cache_(cache) {
  std::unordered_map<ValueId, int> slots;
  std::unordered_map<int, std::size_t> input_at;  // By slot.
  std::vector<int> last_users;                    // By slot. Outputs have none.
  const auto slot_of = [&](ValueId id, bool is_result) {
    const auto [place, is_new] = slots.try_emplace(id, static_cast<int>(initial_.size()));
    const int slot = place->second;
    if (is_new) {
      initial_.push_back(values[id].constant);
      last_users.push_back(0);
    }
    if (is_new && !is_result && !values[id].is_constant) {
      input_at[slot] = inputs_.size();
      inputs_.push_back({slot, is_on_host(id), is_on_host(id)});
      input_ids_.push_back(id);
    }
    if (is_result && is_wanted(id)) {
      outputs_.emplace_back(slot, is_on_host(id));
      output_ids_.push_back(id);
    }
    last_users[slot] = static_cast<int>(steps_.size());
    return slot;
  };
  steps_.reserve(nodes.size());
  for (Node& node : nodes) {
    const bool runs_on_host = std::ranges::any_of(node.outputs, is_on_host);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == no_value) continue;
      node.inputs[i] = slot_of(node.inputs[i], false);
      const auto input = input_at.find(node.inputs[i]);
      if (input != input_at.end() && node.facts.reads.contains(i))
        inputs_[input->second].is_read = true;
    }
    for (ValueId& id : node.outputs) id = id == no_value ? id : slot_of(id, true);
    steps_.push_back({std::move(node), runs_on_host});
  }
  for (const auto& [slot, stays_on_host] : outputs_) last_users[slot] = -1;
  for (int slot = 0; slot < std::ssize(last_users); ++slot) {
    if (last_users[slot] >= 0) steps_[last_users[slot]].last_used.push_back(slot);
  }
}

std::vector<Value> Piece::evaluate(std::vector<Value> inputs, const Run& run) const {
  std::vector<Value> values = initial_;
  for (std::size_t i = 0; i < inputs.size(); ++i) values[inputs_[i].slot] = std::move(inputs[i]);
  const Run on_cpu{Device()};
  for (const Step& step : steps_) {
    const Node& node = step.node;
    std::optional<Untraced> untraced;
    if (step.is_on_host) untraced.emplace();
    Results results = with_place(
        [&] { return node.function(Call(node, values, step.is_on_host ? on_cpu : run)); },
        [&] { return node.describe(); });
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == no_value) continue;
      if (i >= results.size() || (node.facts.kind != OpKind::driven && !results[i].is_tensor()))
        fail(ErrorKind::unsupported, "{} gives no output {}", node.describe(), i);
      values[node.outputs[i]] =
          step.is_on_host ? Value::on_host(on_device(results[i], Device())) : std::move(results[i]);
    }
    for (const int slot : step.last_used) values[slot] = {};
  }
  std::vector<Value> outputs;
  outputs.reserve(outputs_.size());
  for (const auto& [slot, is_on_host] : outputs_) outputs.push_back(std::move(values[slot]));
  return outputs;
}

Compiled<Tensors> Piece::function_for(const std::vector<Value>& inputs, Device device) const {
  std::string key;
  append_bytes(key, &device, 1);
  std::vector<Value> known(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Spec& spec = (inputs[i].tensor.defined() ? inputs[i].tensor : inputs[i].host).spec();
    key += static_cast<char>(spec.dtype);
    key += static_cast<char>(spec.dim());
    append_bytes(key, spec.shape.data(), spec.shape.size());
    if (!inputs_[i].is_read) continue;
    const Tensor values = on_host(inputs[i]);
    const Untraced untraced;
    // The plan keeps a copy, since the caller may change the original.
    known[i].host = values.clone();
    append_bytes(key, static_cast<const char*>(known[i].host.const_data_ptr()),
                 spec.numel() * size_of(spec.dtype));
  }

  Plans evicted;  // They are destroyed outside the lock.
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(plans_, key, &Plans::value_type::first);
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return found->second;
  }
  const auto trace = [this, device, known = std::move(known)](const Tensors& tensors) {
    std::vector<Value> values = known;
    for (std::size_t i = 0; i < values.size(); ++i) values[i].tensor = tensors[i];
    const std::vector<Value> results = evaluate(std::move(values), {device});
    // Results on the host are captured tensors, which each call of the plan gives as they are.
    Tensors outputs;
    for (std::size_t i = 0; i < results.size(); ++i)
      outputs.push_back(outputs_[i].second ? results[i].host : on_device(results[i], device));
    return outputs;
  };
  plans_.emplace_front(std::move(key), compile(trace, {.cache = cache_}));
  if (plans_.size() > most_plans) evicted.splice(evicted.end(), plans_, std::prev(plans_.end()));
  return plans_.front().second;
}

std::vector<Value> Piece::run(std::vector<Value> inputs, const Run& run) const {
  if (!cache_ || !std::ranges::all_of(inputs, &Value::is_tensor)) {
    for (std::size_t i = 0; run.explanation && i < steps_.size(); ++i) {
      if (!steps_[i].is_on_host) *run.explanation += steps_[i].node.describe() + '\n';
    }
    return evaluate(std::move(inputs), run);
  }
  const Compiled<Tensors> function = function_for(inputs, run.device);
  Tensors tensors;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    tensors.push_back(inputs_[i].is_on_host ? Tensor() : on_device(inputs[i], run.device));
  const Tensors results = function(tensors);
  if (run.explanation) *run.explanation += function.plan(tensors).explain();
  std::vector<Value> outputs;
  outputs.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    outputs.push_back(outputs_[i].second ? Value::on_host(results[i]) : Value(results[i]));
  return outputs;
}

}  // namespace weft::onnx
