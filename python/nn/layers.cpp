#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <weft/nn.h>

#include "ops/pooling_keywords.h"
#include "sections.h"

namespace weft::python {
namespace {

using Int = std::int64_t;

/// A layer from a tensor to a tensor, with whichever of a weight and a bias it has.
template <class Layer>
nb::class_<Layer, nn::Module> layer(nb::module_& scope, const char* name) {
  nb::class_<Layer, nn::Module> type(scope, name);
  type.def("forward", &Layer::operator(), "x"_a, NoGil());
  if constexpr (requires { &Layer::weight; }) type.def_ro("weight", &Layer::weight);
  if constexpr (requires { &Layer::bias; }) type.def_ro("bias", &Layer::bias);
  return type;
}

void bind_activations(nb::module_& scope) {
  layer<nn::Identity>(scope, "Identity").def(nb::init<>());
  layer<nn::ReLU>(scope, "ReLU").def(nb::init<>());
  layer<nn::ReLU6>(scope, "ReLU6").def(nb::init<>());
  layer<nn::Sigmoid>(scope, "Sigmoid").def(nb::init<>());
  layer<nn::Tanh>(scope, "Tanh").def(nb::init<>());
  layer<nn::SiLU>(scope, "SiLU").def(nb::init<>());
  layer<nn::Mish>(scope, "Mish").def(nb::init<>());
  layer<nn::Softplus>(scope, "Softplus").def(nb::init<>());
  layer<nn::LogSigmoid>(scope, "LogSigmoid").def(nb::init<>());
  layer<nn::Hardsigmoid>(scope, "Hardsigmoid").def(nb::init<>());
  layer<nn::Hardswish>(scope, "Hardswish").def(nb::init<>());
  layer<nn::ELU>(scope, "ELU").def(nb::init<double>(), "alpha"_a = 1.0);
  layer<nn::LeakyReLU>(scope, "LeakyReLU").def(nb::init<double>(), "negative_slope"_a = 0.01);
  layer<nn::Softmax>(scope, "Softmax").def(nb::init<Int>(), "dim"_a);
  layer<nn::LogSoftmax>(scope, "LogSoftmax").def(nb::init<Int>(), "dim"_a);
  layer<nn::Dropout>(scope, "Dropout").def(nb::init<double>(), "p"_a = 0.5);
  layer<nn::Flatten>(scope, "Flatten")
      .def(nb::init<Int, Int>(), "start_dim"_a = 1, "end_dim"_a = -1);
  Keywords(Field{"approximate", &GeluOptions::approximate})
      .constructor(layer<nn::GELU>(scope, "GELU"));
}

void bind_linear(nb::module_& scope) {
  Keywords(Field{"bias", &nn::LinearOptions::bias})
      .constructor<Int, Int>(layer<nn::Linear>(scope, "Linear"), "in_features"_a, "out_features"_a)
      .def(nb::init<const Tensor&, const Tensor&>(), "shared_weight"_a,
           "shared_bias"_a = nb::none());
  const Keywords lookup(Field{"padding_idx", &EmbeddingOptions::padding_idx});
  const auto embedding = layer<nn::Embedding>(scope, "Embedding");
  lookup.constructor<Int, Int>(embedding, "num_embeddings"_a, "embedding_dim"_a);
  lookup.constructor<const Tensor&>(embedding, "shared_weight"_a);
}

template <int Axes>
void bind_spatial(nb::module_& scope) {
  const auto named = [](const char* stem) { return stem + std::to_string(Axes) + "d"; };
  using C = nn::ConvOptions;
  Keywords(Field{"stride", &C::stride}, Field{"padding", &C::padding},
           Field{"dilation", &C::dilation}, Field{"groups", &C::groups}, Field{"bias", &C::bias},
           Field{"padding_mode", &C::padding_mode})
      .template constructor<Int, Int, Ints>(layer<nn::Conv<Axes>>(scope, named("Conv").c_str()),
                                            "in_channels"_a, "out_channels"_a, "kernel_size"_a);
  using T = nn::ConvTransposeOptions;
  Keywords(Field{"stride", &T::stride}, Field{"padding", &T::padding},
           Field{"output_padding", &T::output_padding}, Field{"dilation", &T::dilation},
           Field{"groups", &T::groups}, Field{"bias", &T::bias})
      .template constructor<Int, Int, Ints>(
          layer<nn::ConvTranspose<Axes>>(scope, named("ConvTranspose").c_str()), "in_channels"_a,
          "out_channels"_a, "kernel_size"_a);
  using B = nn::BatchNormOptions;
  using Norm = nn::BatchNorm<Axes>;
  Keywords(Field{"eps", &B::eps}, Field{"momentum", &B::momentum}, Field{"affine", &B::affine},
           Field{"track_running_stats", &B::track_running_stats})
      .template constructor<Int>(layer<Norm>(scope, named("BatchNorm").c_str()), "num_features"_a)
      .def_ro("running_mean", &Norm::running_mean)
      .def_ro("running_var", &Norm::running_var)
      .def_ro("num_batches_tracked", &Norm::num_batches_tracked);
}

void bind_pooling(nb::module_& scope) {
  max_pool_keywords().constructor<Ints>(layer<nn::MaxPool1d>(scope, "MaxPool1d"), "kernel_size"_a);
  max_pool_keywords().constructor<Ints>(layer<nn::MaxPool2d>(scope, "MaxPool2d"), "kernel_size"_a);
  avg_pool_keywords().constructor<Ints>(layer<nn::AvgPool1d>(scope, "AvgPool1d"), "kernel_size"_a);
  avg_pool_keywords().constructor<Ints>(layer<nn::AvgPool2d>(scope, "AvgPool2d"), "kernel_size"_a);
  layer<nn::AdaptiveAvgPool1d>(scope, "AdaptiveAvgPool1d").def(nb::init<Ints>(), "output_size"_a);
  layer<nn::AdaptiveAvgPool2d>(scope, "AdaptiveAvgPool2d").def(nb::init<Ints>(), "output_size"_a);
}

void bind_norms(nb::module_& scope) {
  using L = nn::LayerNormOptions;
  Keywords(Field{"eps", &L::eps}, Field{"elementwise_affine", &L::elementwise_affine},
           Field{"bias", &L::bias})
      .constructor<Ints>(layer<nn::LayerNorm>(scope, "LayerNorm"), "normalized_shape"_a);
  using R = nn::RMSNormOptions;
  Keywords(Field{"eps", &R::eps}, Field{"elementwise_affine", &R::elementwise_affine})
      .constructor<Ints>(layer<nn::RMSNorm>(scope, "RMSNorm"), "normalized_shape"_a);
  using G = nn::GroupNormOptions;
  Keywords(Field{"eps", &G::eps}, Field{"affine", &G::affine})
      .constructor<Int, Int>(layer<nn::GroupNorm>(scope, "GroupNorm"), "num_groups"_a,
                             "num_channels"_a);
}

void bind_attention(nb::module_& scope) {
  using Attention = nn::MultiheadAttention;
  using O = nn::MultiheadAttentionOptions;
  auto attention =
      Keywords(Field{"dropout", &O::dropout}, Field{"bias", &O::bias}, Field{"kdim", &O::kdim},
               Field{"vdim", &O::vdim}, Field{"batch_first", &O::batch_first})
          .constructor<Int, Int>(nb::class_<Attention, nn::Module>(scope, "MultiheadAttention"),
                                 "embed_dim"_a, "num_heads"_a);
  attention.def_ro("in_proj_weight", &Attention::in_proj_weight)
      .def_ro("q_proj_weight", &Attention::q_proj_weight)
      .def_ro("k_proj_weight", &Attention::k_proj_weight)
      .def_ro("v_proj_weight", &Attention::v_proj_weight)
      .def_ro("in_proj_bias", &Attention::in_proj_bias)
      .def_ro("out_proj", &Attention::out_proj);

  using M = nn::AttentionMasks;
  const Keywords masks(Field{"key_padding_mask", &M::key_padding_mask},
                       Field{"attn_mask", &M::attn_mask}, Field{"is_causal", &M::is_causal});
  masks.define(
      attention, "forward",
      +[](const Attention& self, const Tensor& x, const M& given) { return self(x, given); },
      "x"_a);
  masks.define(
      attention, "forward",
      +[](const Attention& self, const Tensor& query, const Tensor& key, const Tensor& value,
          const M& given) { return self(query, key, value, given); },
      "query"_a, "key"_a, "value"_a);
  masks.define(
      attention, "with_weights",
      +[](const Attention& self, const Tensor& query, const Tensor& key, const Tensor& value,
          const M& given) {
        const auto [output, weights] = self.with_weights(query, key, value, given);
        return std::pair(output, weights);
      },
      "query"_a, "key"_a, "value"_a);
}

void bind_recurrent(nb::module_& scope) {
  using O = nn::RecurrentOptions;
  const Keywords options(Field{"num_layers", &O::num_layers}, Field{"bias", &O::bias},
                         Field{"batch_first", &O::batch_first}, Field{"dropout", &O::dropout},
                         Field{"bidirectional", &O::bidirectional});
  options
      .constructor<Int, Int>(nb::class_<nn::LSTM, nn::Module>(scope, "LSTM"), "input_size"_a,
                             "hidden_size"_a)
      .def(
          "forward",
          [](const nn::LSTM& self, const Tensor& x, const Tensor& h, const Tensor& c) {
            const nn::LSTMResult result = self(x, h, c);
            return std::tuple(result.output, result.h, result.c);
          },
          "x"_a, "h"_a = nb::none(), "c"_a = nb::none(), NoGil());
  options
      .constructor<Int, Int>(nb::class_<nn::GRU, nn::Module>(scope, "GRU"), "input_size"_a,
                             "hidden_size"_a)
      .def(
          "forward",
          [](const nn::GRU& self, const Tensor& x, const Tensor& h) {
            const nn::GRUResult result = self(x, h);
            return std::pair(result.output, result.h);
          },
          "x"_a, "h"_a = nb::none(), NoGil());
}

void bind_init(nb::module_ scope) {
  using namespace nn::init;
  scope.def("constant_", constant_, "x"_a, "value"_a, NoGil());
  scope.def("zeros_", zeros_, "x"_a, NoGil());
  scope.def("ones_", ones_, "x"_a, NoGil());
  scope.def("uniform_", uniform_, "x"_a, "low"_a = 0.0, "high"_a = 1.0, NoGil());
  scope.def("normal_", normal_, "x"_a, "mean"_a = 0.0, "std"_a = 1.0, NoGil());
  scope.def("trunc_normal_", trunc_normal_, "x"_a, "mean"_a = 0.0, "std"_a = 1.0, "low"_a = -2.0,
            "high"_a = 2.0, NoGil());
  scope.def("xavier_uniform_", xavier_uniform_, "x"_a, "gain"_a = 1.0, NoGil());
  scope.def("xavier_normal_", xavier_normal_, "x"_a, "gain"_a = 1.0, NoGil());
  scope.def("orthogonal_", orthogonal_, "x"_a, "gain"_a = 1.0, NoGil());
  const Keywords kaiming(Field{"a", &KaimingOptions::a}, Field{"mode", &KaimingOptions::mode});
  kaiming.define(scope, "kaiming_uniform_", kaiming_uniform_, "x"_a);
  kaiming.define(scope, "kaiming_normal_", kaiming_normal_, "x"_a);
}

}  // namespace

void bind_layers(nb::module_& nn) {
  bind_activations(nn);
  bind_linear(nn);
  bind_spatial<1>(nn);
  bind_spatial<2>(nn);
  bind_pooling(nn);
  bind_norms(nn);
  bind_attention(nn);
  bind_recurrent(nn);
  define_scope<nn::NoInit>(nn, "NoInit");
  bind_init(nn.def_submodule("init", "Initial values for parameters."));
}

}  // namespace weft::python
