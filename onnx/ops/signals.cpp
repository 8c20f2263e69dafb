// Fourier transforms, windows and filter banks. A signal's last axis holds its real parts, or both.

#include <cmath>
#include <numbers>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

/// As f32 or c64, without its last axis.
Tensor as_signal(const Tensor& x) {
  if (x.dim() < 2 || x.size(-1) < 1 || x.size(-1) > 2)
    fail(ErrorKind::shape, "a signal's last axis must have size 1 or 2, got {}", x.spec());
  const Tensor parts = x.to(DType::f32);
  return x.size(-1) == 1 ? parts.squeeze(-1) : complex(parts.select(-1, 0), parts.select(-1, 1));
}

/// The transform by its definition, in O(n^2), since `fft` has no kernels for f64.
Tensor transform_doubles(const Tensor& x, int axis, std::int64_t length, bool inverts,
                         bool is_onesided) {
  const std::int64_t half = length / 2 + 1;
  const std::int64_t inputs = std::min(x.size(axis), inverts && is_onesided ? half : length);
  const TensorOptions options{.device = x.device()};
  const Tensor places = arange(inputs, options).unsqueeze(1);
  const Tensor turns = places * arange(is_onesided && !inverts ? half : length, options) % length;
  const Tensor angles =
      turns.to(DType::f64) * ((inverts ? 2 : -2) * std::numbers::pi / static_cast<double>(length));
  Tensor parts = x.narrow(axis, 0, inputs).movedim(axis, -1);
  // Each bin but the first and the middle one stands for its conjugate too.
  if (inverts && is_onesided)
    parts = parts * (2 - (2 * places.flatten() % length == 0).to(DType::f64));
  const Tensor real_part = parts.select(-2, 0);
  const Tensor imaginary = x.size(-1) == 2 ? parts.select(-2, 1) : zeros_like(real_part);
  Tensors results = {matmul(real_part, cos(angles)) - matmul(imaginary, sin(angles))};
  if (!inverts || !is_onesided)
    results.push_back(matmul(real_part, sin(angles)) + matmul(imaginary, cos(angles)));
  return stack(results, -1).movedim(-2, axis) / (inverts ? length : 1);
}

Tensor transform(const Tensor& x, int axis, std::int64_t length, bool inverts, bool is_onesided) {
  const Tensor signal = as_signal(x);
  if (length < 1) fail(ErrorKind::argument, "its length is {}", length);
  if (x.dtype() == DType::f64) return transform_doubles(x, axis, length, inverts, is_onesided);
  const fft::FftOptions options{length, axis};
  if (inverts && is_onesided) return fft::irfft(signal, options).unsqueeze(-1).to(x.dtype());
  const auto forward = is_onesided ? fft::rfft : fft::fft;
  return view_as_real((inverts ? fft::ifft : forward)(signal, options)).to(x.dtype());
}

NodeFunction fourier_transform(NodeReader& node) {
  return [stated = node.version() < 20 ? node.integer("axis", 1) : -2,
          inverts = node.flag("inverse"), is_onesided = node.flag("onesided")](const Call& call) {
    const Tensor x = call[0];
    const int axis = checked_axis(call.has(2) ? call.integer(2) : stated, x.dim());
    if (axis == x.dim() - 1) fail(ErrorKind::shape, "the last axis holds the parts of each number");
    const std::int64_t size = inverts && is_onesided ? 2 * (x.size(axis) - 1) : x.size(axis);
    return transform(x, axis, call.has(1) ? call.integer(1) : size, inverts, is_onesided);
  };
}

NodeFunction short_time_transform(NodeReader& node) {
  return [is_onesided = node.flag("onesided", true)](const Call& call) {
    // PyTorch's exporter leaves out a real signal's last axis.
    const Tensor x = call.spec(0).dim() == 2 ? call[0].unsqueeze(-1) : call[0];
    require_rank(x, 3, 3, "the signal");
    const std::int64_t usual = call.has(2) ? call.spec(2).numel() : x.size(1);
    const std::int64_t length = call.has(3) ? call.integer(3) : usual;
    // Vocoders take the phases of very short frames as atan(imaginary / real). In an f32 FFT, both
    // parts of a weak bin can cancel to exactly 0, which makes NaN. Not every GPU has f64.
    constexpr std::int64_t longest_in_doubles = 32;
    const auto prepared = [&](const Tensor& each) {
      return length <= longest_in_doubles ? each.to(Device()).to(DType::f64) : each;
    };
    Tensor frames = prepared(x).unfold(1, length, call.integer(1)).transpose(2, 3);
    if (call.has(2)) frames = frames * prepared(call[2]).reshape({length, 1});
    return transform(frames, 2, length, false, is_onesided).to(x.dtype()).to(x.device());
  };
}

/// a - b cos(t) + c cos(2 t), for t from 0 to 2 pi.
NodeFunction cosine_window(NodeReader& node, double a, double b, double c) {
  return [=, is_periodic = node.flag("periodic", true),
          dtype = node.maybe_dtype("output_datatype").value_or(DType::f32)](const Call& call) {
    const std::int64_t size = call.integer(0);
    const Tensor angles =
        arange(size, call.with(dtype == DType::f64 ? dtype : DType::f32)) *
        (2 * std::numbers::pi / static_cast<double>(is_periodic ? size : size - 1));
    return (a - b * cos(angles) + c * cos(2 * angles)).to(dtype);
  };
}

NodeFunction hann(NodeReader& node) { return cosine_window(node, 0.5, 0.5, 0); }
NodeFunction blackman(NodeReader& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

NodeFunction hamming(NodeReader& node) {
  if (node.version() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.number("alpha", 0.54), node.number("beta", 0.46), 0);
}

/// Triangles whose corners are evenly spaced in mels, and rounded down to bins.
NodeFunction mel_filters(NodeReader& node) {
  return [dtype = node.maybe_dtype("output_datatype").value_or(DType::f32)](const Call& call) {
    const std::int64_t bands = call.integer(0);
    const std::int64_t length = call.integer(1);
    if (std::min(bands, length) < 0 || std::max(bands, length) > 1 << 24)
      fail(ErrorKind::argument, "it has {} bands, for a transform of {}", bands, length);
    const double lowest = std::log1p(call.number(3) / 700);
    const double step =
        (std::log1p(call.number(4) / 700) - lowest) / static_cast<double>(bands + 2);
    std::vector<double> corners(bands + 2);
    for (std::size_t i = 0; i < corners.size(); ++i) {
      const double hertz = 700 * std::expm1(lowest + static_cast<double>(i) * step);
      corners[i] = std::floor(static_cast<double>(length + 1) * hertz / call.number(2));
    }
    const Tensor edges = call.constant(corners, DType::f32);
    const Tensor bins = arange(length / 2 + 1, call.with(DType::f32)).unsqueeze(1);
    const Tensor center = edges.narrow(0, 1, bands);
    const auto slope = [&](const Tensor& foot) {
      return clamp_min((bins - foot) / (center - foot), 0);
    };
    const Tensor sides =
        where(bins < center, slope(edges.narrow(0, 0, bands)), slope(edges.narrow(0, 2, bands)));
    const Tensor is_inside =
        (bins > edges.narrow(0, 0, bands)) & (bins < edges.narrow(0, 2, bands));
    return where(bins == center, 1, where(is_inside, sides, 0)).to(dtype);
  };
}

}  // namespace

Definitions signal_ops() {
  constexpr OpFacts from_sizes = {Positions::all(), OpKind::filling};
  return {
      {"BlackmanWindow", blackman, 1, 1, from_sizes},
      {"DFT", fourier_transform, 1, 3, {{1, 2}, OpKind::filling}},
      {"HammingWindow", hamming, 1, 1, from_sizes},
      {"HannWindow", hann, 1, 1, from_sizes},
      {"MelWeightMatrix", mel_filters, 5, 5, from_sizes},
      {"STFT", short_time_transform, 2, 4, {.reads = {1, 3}, .fixed = {2}}},
  };
}

}  // namespace weft::onnx
