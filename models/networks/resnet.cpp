#include "networks/resnet.h"

#include <weft/nn.h>
#include <weft/ops/elementwise.h>

namespace weft::models {
namespace {

/// A convolution, its norm, and perhaps an activation.
nn::Sequential unit(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride,
                    Activation activation) {
  nn::Sequential layers;
  layers.push_back(
      "convolution",
      nn::Conv2d(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}));
  layers.push_back("normalization", nn::BatchNorm2d(out));
  if (activation) layers.push_back(activation);
  return layers;
}

struct ResNetSettings {
  bool has_bottlenecks;
  bool strides_first;  ///< In a bottleneck's first convolution, and not in its second.
  Activation activation;
};

struct Residual : nn::Module {
  Residual(const ResNetSettings& s, std::int64_t in, std::int64_t out, std::int64_t stride)
      : shortcut(add("shortcut", in == out && stride == 1 ? nn::Sequential()
                                                          : unit(in, out, 1, stride, nullptr))),
        activation(s.activation) {
    // Inside a block, transformers takes ReLU whatever the config says.
    if (s.has_bottlenecks) {
      layers.push_back(unit(in, out / 4, 1, s.strides_first ? stride : 1, relu));
      layers.push_back(unit(out / 4, out / 4, 3, s.strides_first ? 1 : stride, relu));
      layers.push_back(unit(out / 4, out, 1, 1, nullptr));
    } else {
      layers.push_back(unit(in, out, 3, stride, relu));
      layers.push_back(unit(out, out, 3, 1, nullptr));
    }
  }

  Tensor operator()(const Tensor& x) const { return activation(layers(x) + shortcut(x)); }

  nn::Sequential shortcut;
  nn::Sequential layers = add("layer", nn::Sequential());
  Activation activation;
};

/// A number for each stage. `fallback` is ResNet-50's.
std::vector<std::int64_t> read_stages(const Json& list, std::int64_t least, std::int64_t most,
                                      std::initializer_list<std::int64_t> fallback) {
  if (!list) return fallback;
  std::vector<std::int64_t> numbers;
  numbers.reserve(list.size());
  for (const Json& item : list.items()) numbers.push_back(item.integer(least, most));
  return numbers;
}

std::string standard_resnet_name(const std::string& name) {
  return name_in_model(name, "resnet.", {"embedder", "encoder"}, "classifier.");
}

nn::Sequential named(std::string_view name, const nn::Layer& layer) {
  nn::Sequential holder;
  holder.push_back(name, layer);
  return holder;
}

}  // namespace

nn::Sequential load_resnet(const Json& config, std::int64_t labels, const Source& source,
                           const ModelOptions& options) {
  const nn::NoInit no_init;
  const std::string kind = config["layer_type"].text("bottleneck");
  if (kind != "bottleneck" && kind != "basic") config["layer_type"].refuse_as_unsupported();
  const ResNetSettings settings = {kind == "bottleneck",
                                   config["downsample_in_bottleneck"].flag(false),
                                   read_activation(config["hidden_act"], "relu")};
  const auto depths = read_stages(config["depths"], 1, max_layers / 16, {3, 4, 6, 3});
  const auto widths = read_stages(config["hidden_sizes"], 4, max_width, {256, 512, 1024, 2048});
  if (depths.empty() || depths.size() > 16 || depths.size() != widths.size()) {
    config["depths"].refuse("and should have 1 to 16 numbers, as many as hidden_sizes");
  }

  std::int64_t width = config["embedding_size"].integer(1, max_width, 64);
  nn::Sequential stem = named("embedder", unit(config["num_channels"].integer(1, max_width, 3),
                                               width, 7, 2, settings.activation));
  stem.push_back(nn::MaxPool2d(3, {.stride = 2, .padding = 1}));
  nn::Sequential stages;
  for (std::size_t stage = 0; stage < depths.size(); ++stage) {
    const std::int64_t out = widths[stage];
    const std::int64_t stride =
        stage > 0 || config["downsample_in_first_stage"].flag(false) ? 2 : 1;
    nn::Sequential blocks;
    for (std::int64_t block = 0; block < depths[stage]; ++block) {
      blocks.push_back(Residual(settings, std::exchange(width, out), out, block == 0 ? stride : 1));
    }
    stages.push_back(named("layers", blocks));
  }
  nn::Sequential body = named("embedder", stem);
  body.push_back("encoder", named("stages", stages));
  body.push_back(nn::AdaptiveAvgPool2d(1));
  nn::Sequential network = named("resnet", body);
  network.push_back("classifier", nn::Sequential(nn::Flatten(), nn::Linear(width, labels)));
  take_weights(network, renamed(source.weights(), standard_resnet_name), source, options);
  return network;
}

}  // namespace weft::models
