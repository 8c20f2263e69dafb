// Audio, Whisper and subtitles.

#include "models/media.h"
#include "models/pretrained.h"
#include "models/sections.h"

namespace weft::python {
namespace {

using models::Audio;
using models::Segment;
using models::Transcriber;
using models::Transcript;

using AudioOrPath = std::variant<Audio, std::filesystem::path>;

Audio audio_of(const AudioOrPath& given) {
  if (const Audio* audio = std::get_if<Audio>(&given)) return *audio;
  const HeldGil gil;
  return nb::cast<Audio>(media().attr("open_audio")(std::get<std::filesystem::path>(given)));
}

struct TranscribeKeywords {
  std::optional<std::string> language;
  std::optional<bool> translate;
  bool timestamps = false;
  std::optional<std::int64_t> beams;
  std::string prompt;
  std::optional<Callback> on_segment;
  std::optional<Callback> on_progress;
};

template <class... Arguments>
std::function<void(Arguments...)> observer_for(const std::optional<Callback>& callback) {
  if (!callback) return {};
  return [function = callback->function](Arguments... arguments) {
    const HeldGil gil;
    (*function)(std::move(arguments)...);
  };
}

void bind_audio(nb::module_& module) {
  nb::class_<Audio>(module, "Audio")
      .def(nb::init<const Tensor&, std::int64_t>(), "samples"_a, "sample_rate"_a, NoGil())
      .def_prop_ro("sample_rate", &Audio::sample_rate)
      .def("samples", &Audio::samples, "rate"_a, NoGil());
  module.def(
      "open_audio", [](const std::filesystem::path& path) { return audio_of(path); }, "path"_a,
      NoGil());
}

void bind_transcript(nb::module_& module) {
  nb::class_<Segment>(module, "Segment")
      .def(
          "__init__",
          [](Segment* self, double start, double end, const std::string& text) {
            new (self) Segment{start, end, text, {}};
          },
          "start"_a, "end"_a, "text"_a)
      .def_ro("start", &Segment::start)
      .def_ro("end", &Segment::end)
      .def_ro("text", &Segment::text)
      .def_ro("tokens", &Segment::tokens)
      .def("__repr__", [](const Segment& self) {
        return nb::str("Segment({:.2f}, {:.2f}, {!r})").format(self.start, self.end, self.text);
      });
  nb::class_<Transcript>(module, "Transcript")
      .def_ro("text", &Transcript::text)
      .def_ro("language", &Transcript::language)
      .def_ro("duration", &Transcript::duration)
      .def_ro("segments", &Transcript::segments);
  module.def("subtitles", &models::subtitles, "segments"_a, "format"_a);
}

void bind_transcriber(nb::module_& module) {
  using K = TranscribeKeywords;
  auto model = pretrained<Transcriber, models::EncoderDecoder>(module, "Transcriber");
  model
      .def(
          "features",
          [](const Transcriber& self, const AudioOrPath& audio) {
            return self.features(audio_of(audio));
          },
          "audio"_a, NoGil())
      .def("labels", &Transcriber::labels, "text"_a, "language"_a = nb::none(),
           "translate"_a = false, NoGil())
      .def_prop_ro("languages", &Transcriber::languages);
  Keywords(Field{"language", &K::language}, Field{"translate", &K::translate},
           Field{"timestamps", &K::timestamps}, Field{"beams", &K::beams},
           Field{"prompt", &K::prompt}, Field{"on_segment", &K::on_segment},
           Field{"on_progress", &K::on_progress})
      .define(
          model, "transcribe",
          +[](const Transcriber& self, const AudioOrPath& audio, const K& given) {
            return self.transcribe(audio_of(audio),
                                   {given.language, given.translate, given.timestamps, given.beams,
                                    given.prompt, observer_for<Segment>(given.on_segment),
                                    observer_for<double, double>(given.on_progress)});
          },
          "audio"_a);
}

}  // namespace

void bind_speech(nb::module_& module) {
  bind_audio(module);
  bind_transcript(module);
  bind_transcriber(module);
}

}  // namespace weft::python
