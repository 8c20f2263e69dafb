// Resampling, against sines that are computed at the new rate, and the files of recordings.

#include <sndfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <numbers>
#include <random>
#include <thread>

#include <weft/models/audio.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::test::audio_test {
namespace {

using namespace models;

Tensor tone(double hertz, std::int64_t rate, std::int64_t count) {
  const double step = 2 * std::numbers::pi * hertz / double(rate);
  return (0.5 * sin(arange(count).to(DType::f64) * step)).to(DType::f32);
}

/// Without the ends, where the filter reaches into silence.
Tensor middle(const Tensor& samples) { return samples.slice(0, 400, samples.size(0) - 400); }

TEST(Resampling, KeepsTonesBelowBothNyquistFrequenciesInPlace) {
  for (const std::int64_t rate : {8000, 11025, 16001, 22050, 44100, 44101, 48000, 192000}) {
    for (const double share : {0.01, 0.5, 0.9}) {
      const double hertz = share * double(std::min<std::int64_t>(rate, 16000)) / 2;
      const Tensor samples = Audio(tone(hertz, rate, rate / 5), rate).samples(16000);
      EXPECT_EQ(samples.size(0), 3200);
      EXPECT_TRUE(matches(middle(samples), middle(tone(hertz, 16000, 3200)), {0, 2e-5}))
          << rate << ' ' << hertz;
    }
  }
}

TEST(Resampling, TakesAHundredDecibelsOffTonesThatWouldAlias) {
  for (const std::int64_t rate : {22050, 44100, 44101, 48000}) {
    for (const double hertz : {8010, 8500, 11000}) {
      const Tensor samples = Audio(tone(hertz, rate, rate / 5), rate).samples(16000);
      EXPECT_LT(amax(abs(middle(samples))).item(), 0.5e-5) << rate << ' ' << hertz;
    }
  }
}

TEST(Resampling, DoesNotDependOnWhereThePiecesEnd) {
  std::mt19937 random(0);
  manual_seed(0);
  for (int trial = 0; trial < 12; ++trial) {
    const auto from = static_cast<std::int64_t>(1000 + random() % 50000);
    const auto to = static_cast<std::int64_t>(1000 + random() % 50000);
    const Tensor noise = randn({static_cast<std::int64_t>(random() % (trial < 4 ? 5 : 2000))});
    const auto open = [&]() -> Audio::Reader {
      return [&, next = std::int64_t{0}]() mutable {
        if (next >= noise.size(0)) return Tensor();
        const std::int64_t first = next;
        next += static_cast<std::int64_t>(random() % 300);
        return noise.slice(0, first, next);
      };
    };
    const Tensor whole = Audio(noise, from).samples(to);
    EXPECT_EQ(whole.size(0), (noise.size(0) * to + from - 1) / from);
    EXPECT_TRUE(matches(Audio(open, from).samples(to), whole)) << from << ' ' << to;
  }
}

TEST(Audio, RefusesSamplesThatItWouldMisread) {
  EXPECT_TRUE(throws([] { Audio(zeros({9}, {DType::i16}), 8000); }, ErrorKind::dtype, {"floats"}));
  EXPECT_TRUE(throws([] { Audio(zeros({8000, 2}), 8000); }, ErrorKind::shape, {"[channels, "}));
  EXPECT_TRUE(throws([] { Audio(zeros({9}), 16); }, ErrorKind::argument, {"sample rate"}));
}

class AudioFiles : public testing::Test {
 public:
  /// Half a second, whose channels have a tone of 440 Hz as their mean.
  std::string write(const std::string& name, int format, int rate, int channels) const {
    const Tensor gains = channels == 1 ? ones({1}) : linspace(0.5, 1.5, channels);
    const Tensor frames = (tone(440, rate, rate / 2).unsqueeze(1) * gains).contiguous();
    SF_INFO info = {};
    info.samplerate = rate;
    info.channels = channels;
    info.format = format;
    SNDFILE* file = sf_open((folder / name).c_str(), SFM_WRITE, &info);
    EXPECT_NE(file, nullptr) << sf_strerror(nullptr);
    sf_writef_float(file, frames.data<float>(), frames.size(0));
    sf_close(file);
    return folder / name;
  }

  ScratchFolder folder;
};

TEST_F(AudioFiles, OfEachFormatAreReadFromFilesAndFromPipes) {
  struct Case {
    int format, rate, channels;
    double error;
  };
  const std::string pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const auto& [format, rate, channels, error] : {
           Case{SF_FORMAT_WAV | SF_FORMAT_PCM_16, 44100, 2, 1e-4},
           Case{SF_FORMAT_WAV | SF_FORMAT_PCM_U8, 16000, 1, 2e-2},
           Case{SF_FORMAT_WAV | SF_FORMAT_ULAW, 8000, 1, 2e-2},
           Case{SF_FORMAT_WAVEX | SF_FORMAT_FLOAT, 96000, 6, 1e-4},
           Case{SF_FORMAT_FLAC | SF_FORMAT_PCM_24, 22050, 3, 1e-4},
           Case{SF_FORMAT_OGG | SF_FORMAT_VORBIS, 44100, 2, 5e-2},
           Case{SF_FORMAT_OGG | SF_FORMAT_OPUS, 48000, 1, 5e-2},
           Case{SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, 44100, 2, 5e-2},
       }) {
    SCOPED_TRACE(testing::Message() << std::hex << format);
    const Audio audio = open_audio(write("tön 1", format, rate, channels));
    EXPECT_EQ(audio.sample_rate(), rate);
    const Tensor samples = audio.samples(16000);
    EXPECT_TRUE(matches(middle(samples), middle(tone(440, 16000, 8000)), {0, error}));
    const std::jthread writer([&] { folder.write("pipe", folder.read("tön 1")); });
    const Audio piped = open_audio(pipe);
    for (int use = 0; use < 2; ++use) EXPECT_TRUE(matches(piped.samples(16000), samples));
  }
}

TEST_F(AudioFiles, AWavThatWasStreamedWithoutItsLengthIsReadWhole) {
  const Tensor whole =
      open_audio(write("a.wav", SF_FORMAT_WAV | SF_FORMAT_PCM_16, 16000, 1)).samples(16000);
  std::string bytes = folder.read("a.wav");
  bytes.replace(4, 4, 4, '\xff').replace(bytes.find("data") + 4, 4, 4, '\xff');
  EXPECT_TRUE(matches(open_audio(folder.write("b.wav", bytes)).samples(16000), whole));
}

TEST_F(AudioFiles, ThatCannotBeReadGetTheCause) {
  const auto refuses = [](const std::string& path, ErrorKind kind, std::string_view phrase) {
    return throws([&] { open_audio(path).samples(16000); }, kind, {path, phrase});
  };
  EXPECT_TRUE(refuses(folder / "none.wav", ErrorKind::io, "No such file"));
  EXPECT_TRUE(refuses(folder.path(), ErrorKind::io, "folder"));
  EXPECT_TRUE(refuses(folder.write("a.wav", ""), ErrorKind::format, "is empty"));
  EXPECT_TRUE(refuses(folder.write("b.wav", "some words, no sound"), ErrorKind::format, "as WAV"));
  EXPECT_TRUE(refuses(folder.write("c.mp3", "....ftypM4A ......"), ErrorKind::format, "M4A"));
  write("d.flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16, 44100, 2);
  const std::string bytes = folder.read("d.flac");
  const std::string half = folder.write("e.flac", bytes.substr(0, bytes.size() / 2));
  EXPECT_TRUE(refuses(half, ErrorKind::format, " after 0."));
}

}  // namespace
}  // namespace weft::test::audio_test
