// What the networks for images have in common.

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <weft/models/json.h>
#include <weft/nn/containers.h>

namespace weft::models::vision {

/// A part of a network. With `is_inference` it runs as in eval mode, whatever its modules' mode is.
using Step = std::function<Tensor(const Tensor& x, bool is_inference)>;

/// A network without its head. The function that makes one adds its modules to a given module.
struct Body {
  /// From pixels to the last layer's states.
  Step states;
  /// From those to an embedding of each image.
  Step embedding;
  std::int64_t width = 0;
  /// From the states to what a head for labels reads.
  Step head_input;
  std::int64_t head_width = 0;
};

/// A layer that is the same in both modes.
Step plain_step(const nn::Layer& layer);
/// It follows the mode of `owner`.
Step dropout_step(const nn::Module& owner, double probability);
/// Runs the steps in turn.
Step in_turn(std::vector<Step> steps);
/// The same as a call of `owner`, whose hooks run.
Step as_call_of(const nn::Module& owner, std::vector<Step> steps);

/// The stages of a convolutional network.
struct Stages {
  std::vector<std::int64_t> depths;
  std::vector<std::int64_t> widths;

  /// From two lists of one length. This object has the defaults.
  void read(const Json& depth_list, const Json& width_list);
  /// The probability of stochastic depth in a block, which grows from 0 in the first to `most`.
  double drop_path_at(std::size_t stage, std::int64_t block, double most) const;
};

}  // namespace weft::models::vision
