#include "program.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

namespace replay {
namespace {

/// The slots that a step reads or writes.
std::vector<Slot> slots_of(const Step& step) {
  std::vector<Slot> slots = step.results;
  for (const Argument& argument : step.arguments) {
    if (const auto* slot = std::get_if<Slot>(&argument)) slots.push_back(*slot);
    if (const auto* items = std::get_if<std::vector<Item>>(&argument)) {
      for (const Item& item : *items) {
        if (const auto* slot = std::get_if<Slot>(&item)) slots.push_back(*slot);
      }
    }
  }
  return slots;
}

void run_step(const Step& step, std::vector<weft::Tensor>& values) {
  weft::Tensors results = step.operation->call(Arguments(step.arguments, values));
  if (results.size() != step.results.size()) {
    throw std::invalid_argument("the step names " + std::to_string(step.results.size()) +
                                " results, but there are " + std::to_string(results.size()));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    values[step.results[i].position] = std::move(results[i]);
  }
}

}  // namespace

Program::Program(std::vector<Step> steps, std::vector<Slot> outputs, std::size_t slot_count)
    : steps_(std::move(steps)),
      outputs_(std::move(outputs)),
      slot_count_(slot_count),
      finished_(steps_.size()) {
  std::vector<bool> needed_later(slot_count);
  for (const Slot slot : outputs_) needed_later[slot.position] = true;
  for (std::size_t i = steps_.size(); i-- > 0;) {
    for (const Slot slot : slots_of(steps_[i])) {
      if (!needed_later[slot.position]) finished_[i].push_back(slot);
      needed_later[slot.position] = true;
    }
  }
}

std::vector<weft::Tensor> Program::run(const std::vector<weft::Tensor>& inputs) const {
  std::vector<weft::Tensor> values(slot_count_);
  std::copy(inputs.begin(), inputs.end(), values.begin());
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    try {
      run_step(steps_[i], values);
    } catch (const std::invalid_argument& fault) {
      throw std::invalid_argument("malformed case: steps[" + std::to_string(i) +
                                  "]: " + fault.what());
    }
    for (const Slot slot : finished_[i]) values[slot.position] = weft::Tensor();
  }
  std::vector<weft::Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Slot slot : outputs_) outputs.push_back(values[slot.position]);
  return outputs;
}

}  // namespace replay
