// Speech to text. See docs/speech.md.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/audio.h>
#include <weft/models/encoder_decoder.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A phrase, and when it was said.
struct Segment {
  double start = 0;  ///< In seconds.
  double end = 0;
  std::string text;  ///< Without spaces around it.
  Tokens tokens;     ///< With those of the timestamps.
};

/// What was said in a recording.
struct Transcript {
  std::string text;
  /// The code of the language that was spoken, such as "en". It is empty if there was no audio.
  std::string language;
  double duration = 0;  ///< In seconds.
  std::vector<Segment> segments;
};

struct TranscribeOptions {
  /// A code such as "de", or a name such as "german". By default it is found in the first window.
  std::optional<std::string> language = {};
  /// Writes in English, whatever is spoken. By default it is as the model's settings say.
  std::optional<bool> translate = {};
  /// Asks for a segment for each phrase. Without it, audio that fits one window is one segment.
  bool timestamps = false;
  /// With more than 1, each window gets a beam search. By default it is the model's number.
  std::optional<std::int64_t> beams = {};
  /// A text that the model takes to come before each window, to learn names and spellings from.
  std::string prompt = {};
  /// Called with each new segment.
  std::function<void(const Segment&)> on_segment = {};
  /// Called before each window and at the end, with the seconds that are done and those in all.
  std::function<void(double done, double duration)> on_progress = {};
};

/// A Whisper model. It hears a window of 30 seconds at a time, and starts each where the last whole
/// phrase ended. Threads may transcribe at once.
class Transcriber : public EncoderDecoder {
 public:
  explicit Transcriber(const Source& source, const ModelOptions& options = {});

  /// What is said in a recording of any length.
  Transcript transcribe(const Audio& audio, const TranscribeOptions& options = {}) const;

  /// For training: the network's input for audio that fits one window, as [bands, frames].
  Tensor features(const Audio& audio) const;
  /// For training: the tokens that it should write for `text`, after its start token and without
  /// timestamps. A multilingual model needs the language that is spoken.
  Tokens labels(std::string_view text, const std::optional<std::string>& language = {},
                bool translate = false) const;

  /// The codes of those that it knows.
  std::vector<std::string> languages() const;

 private:
  struct Speech;

  std::shared_ptr<const Speech> speech_;
};

enum class SubtitleFormat : std::uint8_t { srt, vtt };

/// The content of a SubRip or a WebVTT file, with a cue for each segment.
std::string subtitles(const std::vector<Segment>& segments, SubtitleFormat format);

}  // namespace weft::models

#pragma GCC visibility pop
