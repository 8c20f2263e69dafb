#include <weft/nn/module.h>

#include <algorithm>
#include <functional>
#include <unordered_set>

#include <weft/grad_mode.h>

#include "core/fail.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "nn/loading.h"

namespace weft::nn {
namespace {

struct NamedTensor {
  std::string name;
  Tensor tensor;
  bool is_parameter = false;
  BufferOptions options;
};

using NamedTensors = std::vector<NamedTensor>;

/// The parameters or the buffers among `all`, each under its first name.
StateDict distinct(const NamedTensors& all, bool parameters) {
  StateDict chosen;
  std::unordered_set<const TensorImpl*> seen;
  for (const NamedTensor& item : all) {
    if (item.is_parameter == parameters && seen.insert(&impl_of(item.tensor)).second) {
      chosen[item.name] = item.tensor;
    }
  }
  return chosen;
}

void require_replaceable() {
  if (Recording::current()) {
    fail(ErrorKind::trace, "a module's tensors cannot be replaced during a trace");
  }
}

/// Converts all before it replaces any, so that running out of memory changes nothing.
void convert_all(const NamedTensors& all, const std::function<Tensor(const Tensor&)>& convert) {
  require_replaceable();
  const NoGrad no_grad;
  std::vector<std::pair<Tensor, Tensor>> changes;
  std::unordered_set<const TensorImpl*> seen;
  for (const NamedTensor& item : all) {
    if (!seen.insert(&impl_of(item.tensor)).second) continue;
    Tensor converted = convert(item.tensor);
    if (!converted.is_same(item.tensor)) changes.emplace_back(item.tensor, std::move(converted));
  }
  for (const auto& [tensor, converted] : changes) replace_contents(tensor, converted);
}

void require_own_elements(std::string_view name, const Tensor& value) {
  if (!value.is_leaf()) {
    fail(ErrorKind::autograd,
         "'{}' is the result of a recorded op; pass its detach(), or to tie two parameters, the "
         "parameter itself",
         name);
  }
  if (overlaps_itself(value.spec())) {
    fail(ErrorKind::argument, "'{}' is a broadcast view, or overlaps itself; clone() it", name);
  }
}

}  // namespace

struct Module::Contents {
  void claim(std::string_view name) {
    if (name.empty() || name.find('.') != std::string_view::npos) {
      fail(ErrorKind::argument, "a name must not be empty or hold a dot, got '{}'", name);
    }
    if (!names.emplace(name).second) {
      fail(ErrorKind::argument, "the module already has something named '{}'", name);
    }
  }

  bool reaches(const Contents* other) const {
    return this == other || std::any_of(children.begin(), children.end(), [&](const auto& child) {
             return child.second->reaches(other);
           });
  }

  /// In PyTorch's order: a module's parameters, then its buffers, then its children's.
  void collect(const std::string& prefix, NamedTensors& all) const {
    for (const NamedTensors* own : {&parameters, &buffers}) {
      for (const NamedTensor& item : *own) {
        all.push_back({prefix + item.name, item.tensor, item.is_parameter, item.options});
      }
    }
    for (const auto& [name, child] : children) child->collect(prefix + name + '.', all);
  }

  NamedTensors tensors() const {
    NamedTensors all;
    collect("", all);
    return all;
  }

  void train(bool enabled) {
    training = enabled;
    for (const auto& child : children) child.second->train(enabled);
  }

  NamedTensors parameters;
  NamedTensors buffers;
  std::vector<std::pair<std::string, std::shared_ptr<Contents>>> children;
  std::unordered_set<std::string> names;
  bool training = true;
};

Module::Module() : contents_(std::make_shared<Contents>()) {}

void Module::add_child(std::string_view name, const Module& child) {
  const OpScope scope("Module::add");
  if (child.contents_->reaches(contents_.get())) {
    fail(ErrorKind::argument, "'{}' would make the module a part of itself", name);
  }
  contents_->claim(name);
  contents_->children.emplace_back(name, child.contents_);
}

Tensor Module::add_parameter(std::string_view name, const Tensor& value) {
  const OpScope scope("add_parameter");
  if (!value.defined()) return value;
  require_own_elements(name, value);
  if (!is_floating_point(value.dtype()) || value.dtype() == DType::f8) {
    fail(ErrorKind::dtype, "'{}' is {}, which has no gradient; make it a buffer", name,
         value.spec());
  }
  contents_->claim(name);
  contents_->parameters.push_back({std::string(name), value, true, {}});
  return value.requires_grad_();
}

Tensor Module::add_buffer(std::string_view name, const Tensor& value,
                          const BufferOptions& options) {
  const OpScope scope("add_buffer");
  if (!value.defined()) return value;
  require_own_elements(name, value);
  contents_->claim(name);
  contents_->buffers.push_back({std::string(name), value, false, options});
  return value;
}

std::vector<std::pair<std::string, Module>> Module::named_children() const {
  std::vector<std::pair<std::string, Module>> all;
  all.reserve(contents_->children.size());
  for (const auto& [name, child] : contents_->children) {
    all.emplace_back(name, *this).second.contents_ = child;
  }
  return all;
}

void Module::set_training(bool enabled) const { contents_->training = enabled; }

StateDict Module::named_parameters() const { return distinct(contents_->tensors(), true); }

StateDict Module::named_buffers() const { return distinct(contents_->tensors(), false); }

Tensors Module::parameters() const {
  Tensors all;
  for (const auto& entry : named_parameters()) all.push_back(entry.second);
  return all;
}

Tensors Module::trainable_parameters() const {
  Tensors trainable;
  for (const Tensor& parameter : parameters()) {
    if (parameter.requires_grad()) trainable.push_back(parameter);
  }
  return trainable;
}

std::int64_t Module::parameter_count() const {
  std::int64_t count = 0;
  for (const Tensor& parameter : parameters()) count += parameter.numel();
  return count;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const NamedTensor& item : contents_->tensors()) {
    if (item.options.persistent) state[item.name] = item.tensor.detach();
  }
  return state;
}

LoadResult Module::load_state_dict(const StateDict& state, const LoadOptions& options) const {
  const OpScope scope("load_state_dict");
  if (options.assign) require_replaceable();
  StateDict targets;
  LoadRules rules = {.options = options};
  for (const NamedTensor& item : contents_->tensors()) {
    if (item.options.persistent) targets[item.name] = item.tensor;
    if (!item.options.required) rules.optional.insert(item.name);
  }
  PreparedLoad load = prepare_load(targets, state, rules);
  if (options.assign) {
    for (const auto& [name, value] : load.values) replace_contents(targets.at(name), value);
  } else {
    commit_load(targets, load.values);
  }
  return std::move(load.result);
}

bool Module::is_training() const {
  if (Recorder* recorder = Recording::current()) {
    recorder->add_guard(
        [contents = contents_, mode = contents_->training] { return contents->training == mode; });
  }
  return contents_->training;
}

void Module::train(bool enabled) const { contents_->train(enabled); }

void Module::requires_grad_(bool enabled) const {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(enabled);
}

void Module::to(Device device) const {
  const OpScope scope("Module::to");
  convert_all(contents_->tensors(), [&](const Tensor& tensor) { return tensor.to(device); });
}

void Module::to(DType dtype) const {
  const OpScope scope("Module::to");
  if (!is_floating_point(dtype) || dtype == DType::f8) {
    fail(ErrorKind::dtype, "expected f16, bf16, f32 or f64, got {}", dtype);
  }
  convert_all(contents_->tensors(), [&](const Tensor& tensor) {
    return is_floating_point(tensor.dtype()) ? tensor.to(dtype) : tensor;
  });
}

}  // namespace weft::nn
