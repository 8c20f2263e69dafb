// Recordings, and their files. See docs/speech.md.

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A recording as one channel, the mean of those that it had. It is read piece by piece, so it need
/// not fit in memory.
class Audio {
 public:
  /// Gives the next samples, f32 [count] on the CPU, and an undefined tensor at the end.
  using Reader = std::function<Tensor()>;

  /// `samples` are floats of [count] or [channels, count], at full scale from -1 to 1.
  Audio(const Tensor& samples, std::int64_t sample_rate);
  /// A recording of your own. Each call of `open` starts at its beginning. One that is not
  /// repeatable is opened only once for each use, which may then keep all of it in memory.
  Audio(std::function<Reader()> open, std::int64_t sample_rate, bool is_repeatable = true);

  std::int64_t sample_rate() const { return sample_rate_; }
  bool is_repeatable() const { return is_repeatable_; }

  /// Reads it from the beginning, resampled to `rate`.
  Reader open(std::int64_t rate) const;
  /// All of it at that rate, as f32 [count].
  Tensor samples(std::int64_t rate) const;

 private:
  std::function<Reader()> open_;
  std::int64_t sample_rate_;
  bool is_repeatable_;
};

/// A WAV, FLAC, Ogg or MP3 file, or any other that libsndfile reads. Only its header is read here.
/// A pipe is copied to a temporary file.
Audio open_audio(const std::string& path);

}  // namespace weft::models

#pragma GCC visibility pop
