// Whisper and subtitles. The expected values are transformers', from make_seq2seq_data.py.

#include <algorithm>
#include <cmath>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::transcriber_test {
namespace {

using namespace models;

constexpr std::int64_t end_of_text = 20;

/// The signal that transformers heard.
Audio warble(std::int64_t count) {
  const Tensor t = arange(count).to(DType::f64) / 16000;
  return {0.5 * sin(7 * t) * sin(9000 * t + 1500 * sin(5 * t)), 16000};
}

TranscribeOptions options_in(const json::Value& keywords) {
  TranscribeOptions options;
  for (const auto& [key, value] : keywords.as_object()) {
    if (key == "return_timestamps") options.timestamps = true;
    if (key == "language") options.language = value.as_string();
    if (key == "task") options.translate = true;
    if (key == "num_beams") options.beams = value.as_integer();
    if (key == "prompt") options.prompt = value.as_string();
  }
  return options;
}

class Whisper : public testing::Test {
 public:
  const Transcriber model{tiny("seq2seq/whisper")};
};

TEST_F(Whisper, HasTheFeaturesOfTransformers) {
  EXPECT_TRUE(matches(stack({model.features(warble(9000)), model.features(warble(16000))}),
                      load(tiny("seq2seq/whisper.safetensors")).at("features"), {0, 1e-3}));
  EXPECT_TRUE(throws([&] { model.features(warble(32000)); }, ErrorKind::argument, {"lasts 2 s"}));
}

TEST_F(Whisper, GivesTheSegmentsAndTheLanguageOfTransformers) {
  const json::Value results = read_json(tiny("seq2seq/whisper.json"));
  for (const json::Value& recording : results["recordings"].as_array()) {
    SCOPED_TRACE(recording["options"].dump());
    const std::int64_t samples = recording["options"]["samples"].as_integer();
    const TranscribeOptions options = options_in(recording["options"]);
    const Transcript transcript = model.transcribe(warble(samples), options);
    EXPECT_EQ(transcript.duration, double(samples) / 16000);
    if (!options.language) {
      EXPECT_EQ(transcript.language, recording["language"].as_string());
    }
    // Unlike transformers, weft leaves out segments without words, and times after the end.
    const auto is_letter = [](std::int64_t token) { return token > 0 && token < end_of_text; };
    const auto time_in = [&](const json::Value& time) {
      return std::min(time.as_double(), transcript.duration);
    };
    std::size_t count = 0;
    for (const json::Value& wanted : recording["segments"].as_array()) {
      if (std::ranges::none_of(integers_in(wanted[2]), is_letter)) continue;
      const Segment& segment = transcript.segments.at(count++);
      EXPECT_NEAR(segment.start, time_in(wanted[0]), 1e-9);
      EXPECT_NEAR(segment.end, time_in(wanted[1]), 1e-9);
      EXPECT_EQ(segment.tokens, integers_in(wanted[2]));
    }
    EXPECT_EQ(transcript.segments.size(), count);
  }
}

TEST_F(Whisper, ReportsEachSegmentAndItsProgress) {
  std::vector<Segment> segments;
  std::vector<double> progress;
  const Transcript transcript = model.transcribe(
      warble(48000),
      {.on_segment = [&](const Segment& segment) { segments.push_back(segment); },
       .on_progress = [&](double done, double all) { progress.push_back(done / all); }});
  EXPECT_EQ(subtitles(segments, SubtitleFormat::srt),
            subtitles(transcript.segments, SubtitleFormat::srt));
  ASSERT_GE(progress.size(), 4);
  EXPECT_TRUE(progress.front() == 0 && std::ranges::is_sorted(progress) && progress.back() == 1);
}

TEST_F(Whisper, OpensALongRecordingOnlyOnceIfItCannotBeRepeated) {
  const Audio audio = warble(340000);
  int openings = 0;
  const auto open = [&] {
    ++openings;
    return audio.open(16000);
  };
  EXPECT_EQ(model.transcribe({open, 16000, false}).text, model.transcribe(audio).text);
  EXPECT_EQ(openings, 1);
}

TEST_F(Whisper, HearsNothingInARecordingWithoutSamples) {
  const Transcript transcript = model.transcribe({zeros({2, 0}), 44100});
  EXPECT_TRUE(transcript.text.empty() && transcript.segments.empty() && transcript.duration == 0);
}

TEST_F(Whisper, LabelsNameTheLanguageAndTheTaskAndKeepTextAsText) {
  EXPECT_EQ(model.labels("ab", "German"), (Tokens{23, 26, 28, 0, 1, 2, end_of_text}));
  EXPECT_EQ(std::ranges::count(model.labels("a<|fr|>", "en", true), 24), 0);
  EXPECT_TRUE(throws([&] { model.labels("ab"); }, ErrorKind::argument, {"need a language"}));
}

TEST_F(Whisper, RefusesWhatItCannotDo) {
  const auto refuses = [&](const Audio& audio, const TranscribeOptions& options,
                           std::string_view phrase) {
    return throws([&] { model.transcribe(audio, options); }, ErrorKind::argument, {phrase});
  };
  EXPECT_TRUE(refuses(warble(100), {.language = "elvish"}, "de, en, fr"));
  EXPECT_TRUE(refuses(warble(100), {.prompt = std::string(20, 'a')}, "may have 11"));
  EXPECT_TRUE(refuses({full({100}, NAN), 16000}, {}, "NaN"));
  EXPECT_TRUE(refuses({full({100}, 1e30), 16000}, {}, "too large"));

  const PatchedModel english("seq2seq/whisper", "generation_config.json",
                             R"({"is_multilingual": false})");
  const Transcriber only_english(english.path());
  EXPECT_EQ(only_english.transcribe(warble(100)).language, "en");
  EXPECT_TRUE(throws([&] { only_english.transcribe(warble(100), {.translate = true}); },
                     ErrorKind::argument, {"only English"}));
  const PatchedModel other("seq2seq/whisper", "preprocessor_config.json", R"({"feature_size": 9})");
  EXPECT_TRUE(throws([&] { Transcriber{other.path()}; }, ErrorKind::format, {"10 bands"}));
}

TEST(Subtitles, KeepEachTextInsideItsCue) {
  const std::vector<Segment> segments = {{0, 59.9996, "a <b> & c", {}},
                                         {3661.5, 3662, "x\n\ny ---> z", {}}};
  EXPECT_EQ(subtitles(segments, SubtitleFormat::srt),
            "1\n00:00:00,000 --> 00:01:00,000\na <b> & c\n\n"
            "2\n01:01:01,500 --> 01:01:02,000\nx  y -> z\n\n");
  EXPECT_EQ(subtitles(segments, SubtitleFormat::vtt),
            "WEBVTT\n\n00:00:00.000 --> 00:01:00.000\na &lt;b&gt; &amp; c\n\n"
            "01:01:01.500 --> 01:01:02.000\nx  y ---&gt; z\n\n");
  EXPECT_TRUE(throws([] { subtitles({{2, 1, "a", {}}}, SubtitleFormat::srt); }, ErrorKind::argument,
                     {"cue 1"}));
}

}  // namespace
}  // namespace weft::test::transcriber_test
