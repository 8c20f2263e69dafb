#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/state_dict.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::nn {

struct BufferOptions {
  /// Whether it is part of the state dict. A table that can be computed again need not be.
  bool persistent = true;
  /// Whether loading reports it when it is missing.
  bool required = true;
};

struct LoadOptions {
  /// Missing and unexpected names are errors. A wrong shape always is one.
  bool strict = true;
  /// The module takes the given tensors' memory, dtype and device, and copies nothing.
  bool assign = false;
};

/// The names that a load which is not strict passed over.
struct LoadResult {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// The base of layers and models: named parameters, buffers and other modules, and a mode.
///
///     struct Block : nn::Module {
///       nn::Linear up = add("up", nn::Linear(256, 1024));
///       const Tensor gain = add_parameter("gain", ones({1024}));
///       Tensor operator()(const Tensor& x) const { return gain * up(x); }
///     };
///
/// A module is a handle: copies share the parameters and the mode.
class Module {
 public:
  Module();
  Module(const Module&) = default;
  /// Assigning to a member would leave its parent training and saving the module that it replaced.
  /// Load a state dict instead, or `emplace` into a `std::optional`.
  Module& operator=(const Module&) = delete;
  ~Module() = default;

  // Building. A name is not empty, has no dot and is new to this module.

  /// Makes `child` a part of this module, and returns it.
  template <std::derived_from<Module> M>
  M add(std::string_view name, M child) {  // NOLINT(performance-unnecessary-value-param)
    add_child(name, child);
    return child;
  }
  /// Starts tracking `value`, and returns it. An undefined tensor is passed over.
  Tensor add_parameter(std::string_view name, const Tensor& value);
  /// Adds a tensor that is saved and moved with the module, but not trained.
  Tensor add_buffer(std::string_view name, const Tensor& value, const BufferOptions& options = {});

  /// The modules that were added to this one, in that order.
  std::vector<std::pair<std::string, Module>> named_children() const;
  /// Sets the mode of this module alone. `train` sets that of its parts too.
  void set_training(bool enabled) const;

  // Listing, through all levels. A tensor that is used twice is listed once, by its first name.

  Tensors parameters() const;
  /// The parameters that require a gradient.
  Tensors trainable_parameters() const;
  StateDict named_parameters() const;
  StateDict named_buffers() const;
  /// The number of elements in all parameters.
  std::int64_t parameter_count() const;

  /// Untracked views of the parameters and persistent buffers, with PyTorch's names and order. A
  /// tied tensor comes under each of its names.
  StateDict state_dict() const;
  /// Copies values in, converting floats and moving them to the module's device. A tied tensor
  /// needs one of its names. An error lists all that does not fit, and changes nothing.
  LoadResult load_state_dict(const StateDict& state, const LoadOptions& options = {}) const;

  // Changing, through all levels. Each parameter stays the same tensor.

  /// A new module is in training mode.
  bool is_training() const;
  void train(bool enabled = true) const;
  void eval() const { train(false); }
  /// Freezes or thaws the parameters.
  void requires_grad_(bool enabled = true) const;
  void to(Device device) const;
  /// Converts the floating-point parameters and buffers.
  void to(DType dtype) const;

 private:
  struct Contents;

  void add_child(std::string_view name, const Module& child);

  std::shared_ptr<Contents> contents_;
};

}  // namespace weft::nn

#pragma GCC visibility pop
