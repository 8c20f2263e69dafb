// The header of one GGUF file. Numbers are little-endian, and a text is a u64 length and its bytes.
//
//   "GGUF"   u32 version   u64 number of tensors   u64 number of keys
//   each key:      text   u32 type   value, which for a list is u32 type, u64 count and the items
//   each tensor:   text   u32 rank   u64 size of each axis   u32 type   u64 offset in the data
//   zeros up to a multiple of the alignment, and then the data

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <weft/io/gguf.h>

#include "io/gguf_types.h"

namespace weft::gguf {

inline constexpr std::uint64_t max_keys = 100'000;
inline constexpr std::uint64_t max_tensors = 1'000'000;
inline constexpr std::uint32_t max_alignment = 1 << 24;

/// A tensor whose bytes lie inside its file.
struct Record {
  /// Its data as the file holds it: u8 [..., rows, bytes of a row], unless its type is a dtype.
  Spec stored_spec() const;

  std::string name;
  Shape shape;
  TensorType type;
  std::uint64_t offset = 0;  ///< From the start of the file.
  std::int64_t bytes = 0;
  std::size_t part = 0;  ///< Of a split file.
};

struct PartHeader {
  Metadata metadata;
  std::vector<std::string> skipped_keys;
  std::vector<Record> records;
};

/// Whether the metadata's lists are kept. Nearly all of a header is a vocabulary, in such lists.
enum class Lists : std::uint8_t { keep, skip };

using ReadBytes = std::function<void(char* to, std::uint64_t offset, std::uint64_t count)>;

// These throw `Damage`.

PartHeader parse_header(std::uint64_t file_bytes, const ReadBytes& read, Lists lists);

/// What the offset of each tensor is a multiple of.
std::int64_t alignment_of(const Metadata& metadata);

/// A value of any integer type from 0 to 2^31 - 1, or 0 if the key is missing.
std::int64_t count_at(const Metadata& metadata, std::string_view key);

void require_distinct_names(const std::vector<Record>& records);

}  // namespace weft::gguf
