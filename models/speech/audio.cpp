#include <weft/models/audio.h>

#include <algorithm>
#include <memory>
#include <utility>

#include <weft/ops/creation.h>
#include <weft/ops/rearrange.h>
#include <weft/ops/reduction.h>

#include "fail.h"
#include "speech/resampler.h"

namespace weft::models {
namespace {

constexpr std::int64_t least_sample_rate = 1000;
constexpr std::int64_t most_sample_rate = 1'000'000;
constexpr std::int64_t samples_in_piece = 1 << 16;

void require_sample_rate(std::int64_t rate) {
  if (rate >= least_sample_rate && rate <= most_sample_rate) return;
  fail(ErrorKind::argument, "expected a sample rate from {} to {} Hz, got {}", least_sample_rate,
       most_sample_rate, rate);
}

std::function<Audio::Reader()> pieces_of(const Tensor& samples) {
  if (!is_floating_point(samples.dtype()))
    fail(ErrorKind::dtype, "expected samples of floats, got {}", to_string(samples.spec()));
  // libsndfile's limit. More than that are the samples of a tensor that needs transposing.
  constexpr std::int64_t most_channels = 1024;
  const Tensor channels = samples.dim() == 1 ? samples.unsqueeze(0) : samples;
  if (channels.dim() != 2 || channels.size(0) < 1 || channels.size(0) > most_channels) {
    fail(ErrorKind::shape, "expected samples of [count] or [channels, count], got {}",
         to_string(samples.spec()));
  }
  return [channels = channels.detach()]() -> Audio::Reader {
    return [channels, next = std::int64_t{0}]() mutable {
      const std::int64_t count = std::min(channels.size(1) - next, samples_in_piece);
      if (count == 0) return Tensor();
      const Tensor piece = channels.narrow(1, std::exchange(next, next + count), count);
      return mean(piece.to(Device()).to(DType::f32), 0);
    };
  };
}

Tensor checked_piece(const Tensor& piece) {
  if (!piece.defined()) return piece;
  if (piece.dim() != 1 || piece.dtype() != DType::f32 || !piece.device().is_cpu()) {
    fail(ErrorKind::shape, "a reader of audio must give f32 [count] on the CPU, but gave {}",
         to_string(piece.spec()));
  }
  if (any_nonfinite(piece).item<bool>())
    fail(ErrorKind::argument, "the audio has samples that are NaN or infinite");
  return piece.detach().contiguous();
}

}  // namespace

Audio::Audio(const Tensor& samples, std::int64_t sample_rate)
    : Audio(pieces_of(samples), sample_rate) {}

Audio::Audio(std::function<Reader()> open, std::int64_t sample_rate, bool is_repeatable)
    : open_(std::move(open)), sample_rate_(sample_rate), is_repeatable_(is_repeatable) {
  require_sample_rate(sample_rate);
  if (!open_) fail(ErrorKind::argument, "the function that opens the audio is empty");
}

Audio::Reader Audio::open(std::int64_t rate) const {
  require_sample_rate(rate);
  if (rate == sample_rate_) return [read = open_()] { return checked_piece(read()); };
  return [read = open_(), resampler = std::make_shared<Resampler>(sample_rate_, rate)]() mutable {
    if (!resampler) return Tensor();
    const Tensor piece = checked_piece(read());
    return piece.defined() ? resampler->put(piece.span<const float>())
                           : std::exchange(resampler, nullptr)->finish();
  };
}

Tensor Audio::samples(std::int64_t rate) const {
  const Reader read = open(rate);
  Tensors pieces = {empty({0})};
  for (Tensor piece = read(); piece.defined(); piece = read()) pieces.push_back(piece);
  return cat(pieces);
}

}  // namespace weft::models
