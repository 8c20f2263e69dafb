#pragma once

#include <initializer_list>
#include <optional>

#include <weft/models/source.h>
#include <weft/nn/containers.h>

#include "networks/transformer/tensors.h"

namespace weft::models::transformer {

/// A module of the network that has a weight and perhaps a bias: a norm, a table or a projection.
struct Component {
  /// Gives `owner` the parameter of `entry`, converted and moved as the options say. 16-bit floats
  /// that compute in f32 stay as they are, and so do blocks.
  static Component with_weight(const nn::Module& owner, const TensorEntry& entry,
                               const QuantizedTensor& value, const ModelOptions& options,
                               std::int64_t interleaving);
  void add_bias(const QuantizedTensor& value, const ModelOptions& options);

  /// The table's rows.
  Tensor look_up(const Tensor& index) const;
  /// The projection of `x`, with its adapter.
  Tensor operator()(const Tensor& x) const;
  /// As `expert_linear`.
  Tensor by_experts(const Tensor& x, const Tensor& chosen) const;

  std::string name;
  nn::Module module;
  nn::Weight weight;
  /// Unless it is 0, the outputs are heads with so many features, whose rotary pairs are
  /// neighbours. An adapter's outputs are in transformers' order all the same.
  std::int64_t interleaving = 0;
  Tensor bias = {};
  std::optional<nn::Layer> adapter = {};
};

/// Several projections of one input, as one op where their weights allow.
Tensors project_each(const Tensor& x, std::initializer_list<const Component*> projections);

}  // namespace weft::models::transformer
