// peer_workloads.py has the same work under the same names.

#include <weft/weft.h>

#include "bench.h"
#include "networks.h"

using namespace weft;

namespace bench {
namespace {

Work dense(std::int64_t rows, std::int64_t width, DType dtype) {
  const Tensor weight = randn({width, width}, {dtype});
  return {[=](const Tensors& in) { return linear(in[0], weight); },
          {randn({rows, width}, {dtype})}};
}

Work convolution(std::int64_t channels, std::int64_t groups) {
  const Tensor weight = randn({channels, channels / groups, 3, 3});
  return {
      [=](const Tensors& in) { return conv2d(in[0], weight, {.padding = 1, .groups = groups}); },
      {randn({2, channels, 56, 56})}};
}

Work inference(const nn::Sequential& net, const Shape& shape) {
  return {[=](const Tensors& in) { return net(in[0]); }, {randn(shape)}};
}

Work training(const nn::Sequential& net, const Tensor& batch, const Tensor& labels) {
  const optim::AdamW adam(net.parameters());
  const auto step = [=](const Tensors& in) {
    const Tensor loss = cross_entropy(net(in[0]), in[1]);
    adam.step(backward(loss));
    return loss.detach();
  };
  return {step, {batch, labels}, true};
}

Work train_convnet() {
  nn::Sequential net;
  for (const auto& [in, out] : {std::pair{1, 32}, {32, 64}}) {
    net.push_back(nn::Sequential{nn::Conv2d(in, out, 3, {.padding = 1}), nn::BatchNorm2d(out),
                                 nn::ReLU(), nn::MaxPool2d(2)});
  }
  net.push_back(nn::Sequential{nn::Flatten(), nn::Linear(64 * 7 * 7, 10)});
  return training(net, randn({64, 1, 28, 28}), randint(0, 10, {64}));
}

Work train_transformer() {
  const nn::Sequential net{nn::Embedding(512, 256), networks::transformer(2, 256, 4, true),
                           nn::LayerNorm(256), nn::Linear(256, 512), nn::Flatten(0, 1)};
  return training(net, randint(0, 512, {8, 128}), randint(0, 512, {1024}));
}

/// For a function of `count` tensors of one shape.
std::function<Work()> on(int count, const Shape& shape, Tensor (*function)(const Tensors&)) {
  return [=] {
    Work work{function, {}};
    for (int i = 0; i < count; ++i) work.inputs.push_back(randn(shape));
    return work;
  };
}

}  // namespace

std::vector<Workload> workloads() {
  using In = const Tensors&;
  const Shape matrix = {2048, 1024};
  return {{"matmul 1024", on(2, {1024, 1024}, [](In in) { return matmul(in[0], in[1]); })},
          {"linear, 8 rows", [] { return dense(8, 2048, DType::f32); }},
          {"linear, 1 row", [] { return dense(1, 8192, DType::f32); }},
          {"linear, 1 row, f16", [] { return dense(1, 8192, DType::f16); }},
          {"linear, 1 row, bf16", [] { return dense(1, 8192, DType::bf16); }},
          {"causal attention", on(3, {1, 12, 512, 64},
                                  [](In in) {
                                    return scaled_dot_product_attention(in[0], in[1], in[2],
                                                                        {.is_causal = true});
                                  })},
          {"3x3 convolution", [] { return convolution(64, 1); }},
          {"depthwise convolution", [] { return convolution(144, 144); }},
          {"max-pool", on(1, {2, 64, 112, 112},
                          [](In in) { return max_pool2d(in[0], 3, {.stride = 2, .padding = 1}); })},
          {"add", on(2, matrix, [](In in) { return in[0] + in[1]; })},
          {"GELU", on(1, matrix, [](In in) { return gelu(in[0]); })},
          {"softmax", on(1, matrix, [](In in) { return softmax(in[0], 1); })},
          {"row sums", on(1, matrix, [](In in) { return sum(in[0], 1); })},
          {"top-k", on(1, matrix, [](In in) { return topk(in[0], 10).values; })},
          {"sort", on(1, {64, 4096}, [](In in) { return sort(in[0]).values; })},
          {"SwiGLU", on(2, matrix, [](In in) { return silu(in[0]) * in[1]; })},
          {"RMS norm by hand", on(2, matrix,
                                  [](In in) {
                                    const Tensor x = in[0] + in[1];
                                    return x * rsqrt(mean(x * x, 1, {.keepdim = true}) + 1e-6);
                                  })},
          {"ResNet-18", [] { return inference(networks::resnet18(), {1, 3, 224, 224}); }},
          {"MobileNetV2", [] { return inference(networks::mobilenet_v2(), {1, 3, 224, 224}); }},
          {"encoder, 128 tokens",
           [] { return inference(networks::transformer(6, 384, 12, false), {1, 128, 384}); }},
          {"encoder, 16 tokens",
           [] { return inference(networks::transformer(6, 384, 12, false), {1, 16, 384}); }},
          {"convnet training", train_convnet},
          {"transformer training", train_transformer}};
}

}  // namespace bench
