// A short run goes in moves of one fixed width, of which the last may overlap the one before. The
// width is chosen once for all runs, so a run costs no call and no loop over its remainder.

#include "cpu/runs.h"

#include <cstring>

namespace weft::cpu {
namespace {

/// From here on, memcpy's wider vectors pay for the call.
constexpr std::int64_t long_run_bytes = 256;

template <class Visit>
void for_each_pair(const Runs& to, const Runs& from, std::int64_t count, std::int64_t size,
                   Visit visit) {
  const std::int64_t to_pitch = to.pitch * size;
  const std::int64_t from_pitch = from.pitch * size;
  std::byte* const target = to.first;
  const std::byte* const source = from.first;
  for (std::int64_t run = 0; run < count; ++run) {
    visit(target + run * to_pitch, source + run * from_pitch);
  }
}

/// For contiguous targets of `Width` bytes or more, from sources that are contiguous or constant.
template <class Word, std::int64_t Width>
void move_runs(const Runs& to, const Runs& from, std::int64_t count, std::int64_t bytes) {
  constexpr std::int64_t size = sizeof(Word);
  if constexpr (Width > size) {
    if (bytes < Width) return move_runs<Word, Width / 2>(to, from, count, bytes);
  }
  const std::int64_t last = bytes - Width;
  if (from.stride == 1) {
    return for_each_pair(to, from, count, size, [=](std::byte* target, const std::byte* source) {
      for (std::int64_t at = 0; at < last; at += Width)
        std::memcpy(target + at, source + at, Width);
      std::memcpy(target + last, source + last, Width);
    });
  }
  for_each_pair(to, from, count, size, [=](std::byte* target, const std::byte* source) {
    Word word;
    std::memcpy(&word, source, size);
    const auto fill = [=](std::byte* part) {
      for (std::int64_t at = 0; at < Width; at += size) std::memcpy(part + at, &word, size);
    };
    for (std::int64_t at = 0; at < last; at += Width) fill(target + at);
    fill(target + last);
  });
}

template <class Word>
void copy_runs_of(const Runs& to, const Runs& from, std::int64_t count, std::int64_t length) {
  constexpr std::int64_t size = sizeof(Word);
  const std::int64_t bytes = length * size;
  if (to.stride == 1 && from.stride == 1 && bytes >= long_run_bytes) {
    return for_each_pair(to, from, count, size, [=](std::byte* target, const std::byte* source) {
      std::memcpy(target, source, bytes);
    });
  }
  if (to.stride == 1 && (from.stride == 0 || from.stride == 1)) {
    return move_runs<Word, 32>(to, from, count, bytes);
  }
  const std::int64_t to_step = to.stride * size;
  const std::int64_t from_step = from.stride * size;
  for_each_pair(to, from, count, size, [=](std::byte* target, const std::byte* source) {
    for (std::int64_t i = 0; i < length; ++i) {
      std::memcpy(target + i * to_step, source + i * from_step, size);
    }
  });
}

}  // namespace

void copy_runs(const Runs& to, const Runs& from, std::int64_t count, std::int64_t length,
               int size) {
  if (length == 0) return;
  if (size == 4) return copy_runs_of<std::uint32_t>(to, from, count, length);
  if (size == 8) return copy_runs_of<std::uint64_t>(to, from, count, length);
  if (size == 2) return copy_runs_of<std::uint16_t>(to, from, count, length);
  copy_runs_of<std::uint8_t>(to, from, count, length);
}

}  // namespace weft::cpu
