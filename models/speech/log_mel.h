// Whisper's input: log-mel spectrograms, as transformers' feature extractor computes them.

#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include <weft/models/audio.h>
#include <weft/models/json.h>

namespace weft::models {

/// The settings of a preprocessor_config.json, and the filters that follow from them.
struct MelSettings {
  /// They must fit a network that takes `window_frames` frames of `bands`.
  MelSettings(const Json& config, std::int64_t bands, std::int64_t window_frames);

  std::int64_t window_samples() const { return frames * hop; }

  std::int64_t sample_rate;
  std::int64_t fft_size;
  std::int64_t hop;
  std::int64_t frames;
  Tensor filters;  ///< [fft_size / 2 + 1, bands]
};

/// Turns a recording into frames, piece by piece. One that is shorter than a window is padded with
/// silence to that length.
class MelReader {
 public:
  MelReader(const Audio& audio, const MelSettings& settings);

  /// The logarithms of further frames' energies, [frames, bands]. It is undefined at the end.
  Tensor next();
  /// How many of the recording's samples it has read.
  std::int64_t samples() const { return samples_; }

 private:
  const MelSettings* s_;
  Audio::Reader read_;
  Tensor unused_;  // The samples that the next frames start with.
  std::int64_t samples_ = 0;
  bool is_at_end_ = false;
};

/// The windows of a whole recording. Their floor depends on its loudest frame, so it is all read at
/// the start. A long one is then read a second time, in the place of keeping its frames.
class Spectrogram {
 public:
  Spectrogram(const Audio& audio, const MelSettings& settings);

  std::int64_t samples() const { return samples_; }
  std::int64_t frames() const { return frames_; }

  /// [bands, frames of a window] from the frame `first` on, which must never go back.
  Tensor window(std::int64_t first);

 private:
  const MelSettings* s_;
  std::int64_t samples_ = 0;
  std::int64_t frames_ = 0;
  double loudest_;
  std::optional<MelReader> second_reading_;
  std::deque<Tensor> pieces_;  // They hold the frames from `begin_` to `end_`.
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace weft::models
