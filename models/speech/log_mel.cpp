#include "speech/log_mel.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <weft/models/loading.h>
#include <weft/ops.h>

#include "fail.h"

namespace weft::models {
namespace {

constexpr double highest_mel_frequency = 8000;
constexpr double least_energy = 1e-10;
/// Frames are raised to so many powers of ten below the loudest.
constexpr double dynamic_range = 8;
/// The frames of a recording with up to so many windows are kept: 19 MB for Whisper's 10 minutes.
constexpr std::int64_t most_kept_windows = 20;

// Slaney's mel scale is linear up to 1,000 Hz, which is 15 mels, and logarithmic above.

double mels_of(double hertz) {
  return hertz < 1000 ? hertz * 0.015 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

double hertz_of(double mels) {
  return mels < 15 ? mels / 0.015 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

/// Triangles of equal area, each of which reaches from its neighbours' peaks.
Tensor mel_filters(std::int64_t sample_rate, std::int64_t fft_size, std::int64_t bands) {
  const std::int64_t bins = fft_size / 2 + 1;
  const double step = mels_of(highest_mel_frequency) / static_cast<double>(bands + 1);
  std::vector<float> weights(bins * bands);
  for (std::int64_t band = 0; band < bands; ++band) {
    const double low = hertz_of(step * double(band));
    const double peak = hertz_of(step * double(band + 1));
    const double high = hertz_of(step * double(band + 2));
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      const double hertz = double(bin * sample_rate) / double(fft_size);
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      weights[bin * bands + band] = float(std::max(height, 0.0) * 2 / (high - low));
    }
  }
  return tensor(weights, {bins, bands});
}

}  // namespace

MelSettings::MelSettings(const Json& config, std::int64_t bands, std::int64_t window_frames)
    : sample_rate(config["sampling_rate"].integer(1000, 192'000, 16'000)),
      fft_size(config["n_fft"].integer(4, 1 << 14, 400)),
      hop(config["hop_length"].integer(1, fft_size / 2 - 1, 160)),
      frames(window_frames),
      filters(mel_filters(sample_rate, fft_size, bands)) {
  config.require_off({"dither", "padding_value"});
  if (fft_size % 2 != 0 || fft_size <= 2 * hop)
    config["n_fft"].refuse_as_unsupported("it must be even, and more than twice hop_length");
  if (config["feature_size"].integer(1, max_width, 80) != bands)
    config["feature_size"].refuse(fmt::format("but the model takes {} bands", bands));
  if (config["chunk_length"].integer(1, 3600, 30) * sample_rate != window_samples())
    config["chunk_length"].refuse(fmt::format("but the model takes {} frames", frames));
}

MelReader::MelReader(const Audio& audio, const MelSettings& settings)
    : s_(&settings), read_(audio.open(settings.sample_rate)) {}

Tensor MelReader::next() {
  if (is_at_end_) return {};
  const bool is_at_start = !unused_.defined();
  Tensors pieces = {is_at_start ? empty({0}) : unused_};
  const std::int64_t enough = samples_ + s_->window_samples() + s_->fft_size;
  while (samples_ < enough && !is_at_end_) {
    const Tensor piece = read_();
    is_at_end_ = !piece.defined();
    if (is_at_end_) break;
    pieces.push_back(piece);
    samples_ += piece.size(0);
  }
  pieces.push_back(zeros({std::max<std::int64_t>(s_->window_samples() - samples_, 0)}));

  // Frames are centred on their samples, and the one that is centred on the very end is left out.
  const std::int64_t half = s_->fft_size / 2;
  const Tensor signal =
      pad(cat(pieces).unsqueeze(0), {is_at_start ? half : 0, is_at_end_ ? half : 0},
          {.mode = PadMode::reflect})
          .select(0, 0);
  const std::int64_t count = (signal.size(0) - s_->fft_size) / s_->hop + (is_at_end_ ? 0 : 1);
  if (count == 0) return {};
  unused_ = signal.slice(0, count * s_->hop);
  const Tensor framed = signal.unfold(0, s_->fft_size, s_->hop).narrow(0, 0, count);
  const Tensor spectra = fft::rfft(framed * hann_window(s_->fft_size));
  const Tensor energies = matmul(square(real(spectra)) + square(imag(spectra)), s_->filters);
  return log10(clamp_min(energies, least_energy));
}

Spectrogram::Spectrogram(const Audio& audio, const MelSettings& settings)
    : s_(&settings), loudest_(std::log10(least_energy)) {
  MelReader reader(audio, settings);
  const auto is_kept = [&] {
    return !audio.is_repeatable() || frames_ <= most_kept_windows * s_->frames;
  };
  for (Tensor piece = reader.next(); piece.defined(); piece = reader.next()) {
    const double loudest = amax(piece).item();
    if (!std::isfinite(loudest))
      fail(ErrorKind::argument,
           "the audio's samples are far too large: full scale is from -1 to 1");
    loudest_ = std::max(loudest_, loudest);
    frames_ += piece.size(0);
    pieces_.push_back(piece);
    if (!is_kept()) pieces_.clear();
  }
  samples_ = reader.samples();
  if (is_kept()) {
    end_ = frames_;
  } else {
    second_reading_.emplace(audio, settings);
  }
}

Tensor Spectrogram::window(std::int64_t first) {
  const std::int64_t last = std::min(first + s_->frames, frames_);
  while (end_ < last) {
    const Tensor piece = second_reading_.value().next();
    if (!piece.defined()) fail(ErrorKind::io, "the audio has become shorter while it was read");
    pieces_.push_back(piece);
    end_ += piece.size(0);
  }
  while (begin_ + pieces_.front().size(0) <= first) {
    begin_ += pieces_.front().size(0);
    pieces_.pop_front();
  }
  Tensors wanted;
  for (std::int64_t reached = begin_; reached < last; reached += wanted.back().size(0))
    wanted.push_back(pieces_[wanted.size()]);
  const Tensor logarithms = cat(wanted).narrow(0, first - begin_, last - first);
  const Tensor scaled = (clamp_min(logarithms, loudest_ - dynamic_range) + 4) / 4;
  return pad(scaled.t(), {0, s_->frames - (last - first)}).contiguous();
}

}  // namespace weft::models
