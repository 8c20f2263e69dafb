// weft transcribe: Whisper on audio files.

#include <fmt/format.h>

#include <weft/json.h>
#include <weft/models/transcriber.h>
#include <weft/ops/creation.h>

#include "bulk.h"
#include "commands.h"
#include "console.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

/// Nothing for plain text.
std::optional<SubtitleFormat> subtitle_format_of(const std::string& name,
                                                 const BulkArguments& files) {
  if (name == "text") return {};
  if (name != "srt" && name != "vtt")
    throw std::runtime_error(fmt::format("--format is text, srt or vtt, and not '{}'", name));
  if (files.json || files.items.size() != 1)
    throw std::runtime_error("subtitles are for one FILE, and not for --json");
  return name == "srt" ? SubtitleFormat::srt : SubtitleFormat::vtt;
}

std::string timed_line(const Segment& segment) {
  return fmt::format("{:.2f}\t{:.2f}\t{}\n", segment.start, segment.end, on_one_line(segment.text));
}

std::string transcript_members(const Transcript& transcript) {
  std::string segments;
  for (const Segment& each : transcript.segments) {
    segments +=
        fmt::format(R"({}{{"start": {:.3f}, "end": {:.3f}, "text": {}}})",
                    segments.empty() ? "" : ", ", each.start, each.end, json::quote(each.text));
  }
  return fmt::format(R"("text": {}, "language": {}, "duration": {:.3f}, "segments": [{}])",
                     json::quote(transcript.text), json::quote(transcript.language),
                     transcript.duration, segments);
}

/// With `streams`, it prints each phrase as soon as it is heard.
Transcript transcribe_with_progress(const Transcriber& whisper, const std::string& path,
                                    TranscribeOptions options, bool streams) {
  ProgressBar progress;
  options.on_progress = [&](double done, double duration) {
    if (done < duration)
      progress.show(done / duration, fmt::format("{:.0f} of {:.0f} s", done, duration));
  };
  options.on_segment = [&](const Segment& segment) {
    if (!streams) return;
    progress.hide();
    print_now(timed_line(segment));
  };
  return whisper.transcribe(open_audio(path), options);
}

}  // namespace

void transcribe_files(const ModelArguments& model, const BulkArguments& files,
                      const TranscribeArguments& arguments) {
  const std::optional<SubtitleFormat> format = subtitle_format_of(arguments.format, files);
  const auto whisper = load_as_asked<Transcriber>(model);
  TranscribeOptions options = {.language = arguments.language,
                               .timestamps = arguments.timestamps || format,
                               .beams = arguments.beams,
                               .prompt = arguments.prompt};
  if (arguments.translate) options.translate = true;
  // A recording without samples finds the faults that every file would meet.
  whisper.transcribe(Audio(zeros({0}), 16000), options);

  const bool lists_phrases = arguments.timestamps && !format;
  const bool streams = lists_phrases && files.items.size() == 1 && !files.json;
  const auto task = [&](const std::vector<Item>& items) {
    const bool is_input = items[0].text == "-" && !files.items.empty();
    const Transcript transcript = transcribe_with_progress(
        whisper, is_input ? "/dev/stdin" : items[0].text, options, streams);
    Result result = {"", transcript_members(transcript)};
    if (format) {
      result.plain = subtitles(transcript.segments, *format);
    } else if (!lists_phrases) {
      result.plain = on_one_line(transcript.text) + '\n';
    } else if (!streams) {
      for (const Segment& segment : transcript.segments) result.plain += timed_line(segment);
    }
    return std::vector{result};
  };
  run_in_bulk(
      files, task,
      {.max_items = 1, .noun = "file", .gives_lists = lists_phrases, .skips_blank_lines = true});
}
