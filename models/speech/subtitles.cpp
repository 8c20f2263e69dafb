#include <cmath>

#include <weft/models/transcriber.h>

#include "fail.h"

namespace weft::models {
namespace {

std::string cue_time(double seconds, SubtitleFormat format) {
  const std::int64_t ms = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                     format == SubtitleFormat::srt ? ',' : '.', ms % 1000);
}

/// An empty line would end the cue, an arrow would start one, and WebVTT's text is like HTML.
std::string cue_text(std::string_view text, SubtitleFormat format) {
  const bool escapes = format == SubtitleFormat::vtt;
  std::string line;
  for (const char byte : text) {
    if (byte == '\n' || byte == '\r') {
      line += ' ';
    } else if (escapes && (byte == '&' || byte == '<' || byte == '>')) {
      line += byte == '&' ? "&amp;" : byte == '<' ? "&lt;" : "&gt;";
    } else {
      while (byte == '>' && line.ends_with("--")) line.pop_back();
      line += byte;
    }
  }
  return line;
}

}  // namespace

std::string subtitles(const std::vector<Segment>& segments, SubtitleFormat format) {
  std::string file = format == SubtitleFormat::vtt ? "WEBVTT\n\n" : "";
  std::size_t number = 0;
  for (const Segment& segment : segments) {
    ++number;
    if (!(segment.start >= 0 && segment.start <= segment.end && segment.end < 1e12)) {
      fail(ErrorKind::argument, "cue {} cannot last from {} s to {} s", number, segment.start,
           segment.end);
    }
    if (format == SubtitleFormat::srt) file += fmt::format("{}\n", number);
    file += fmt::format("{} --> {}\n{}\n\n", cue_time(segment.start, format),
                        cue_time(segment.end, format), cue_text(segment.text, format));
  }
  return file;
}

}  // namespace weft::models
