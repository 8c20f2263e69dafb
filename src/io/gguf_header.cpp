#include "io/gguf_header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/arithmetic.h"
#include "io/damage.h"
#include "io/file_kind.h"
#include "io/listing.h"
#include "io/safetensors_file.h"

namespace weft::gguf {
namespace {

/// Reads a header through a buffer, since only its end tells how long it is.
class HeaderCursor {
 public:
  HeaderCursor(std::uint64_t file_bytes, const ReadBytes& read)
      : file_bytes_(file_bytes), read_(read) {}

  std::uint64_t position() const { return buffer_end_ - rest_.size(); }

  /// What is read next, for messages.
  const std::string& subject() const { return subject_; }
  void set_subject(std::string subject) { subject_ = std::move(subject); }

  /// Throws unless there is room for so many items.
  void require(std::uint64_t count, std::uint64_t item_bytes) const {
    if (count > (file_bytes_ - position()) / item_bytes)
      refuse("it is cut off or damaged: its {} bytes end within {}", file_bytes_, subject_);
    if (count > (max_header_bytes - position()) / item_bytes)
      refuse("{} would take its header past the limit of {} bytes", subject_, max_header_bytes);
  }

  /// The result is valid until the next call.
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refill(count);
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return take(number<std::uint64_t>()); }

 private:
  static constexpr std::uint64_t buffer_bytes = 1 << 16;

  [[gnu::noinline]] void refill(std::uint64_t count) {
    require(count, 1);
    const std::uint64_t start = position();
    buffer_end_ = std::min({start + std::max(count, buffer_bytes), file_bytes_, max_header_bytes});
    buffer_.resize(buffer_end_ - start);
    read_(buffer_.data(), start, buffer_.size());
    rest_ = buffer_;
  }

  std::uint64_t file_bytes_;
  const ReadBytes& read_;
  std::string subject_ = "its header";
  std::string buffer_;
  std::string_view rest_ = buffer_;
  std::uint64_t buffer_end_ = 0;  // Its place in the file.
};

void check_signature(std::uint64_t file_bytes, const ReadBytes& read) {
  std::string start(std::min<std::uint64_t>(file_bytes, telling_bytes), '\0');
  read(start.data(), 0, start.size());
  // A file that ends within the signature is reported as cut off.
  if (!start.empty() && signature.starts_with(start.substr(0, signature.size()))) return;
  const std::string_view kind =
      safetensors::is_likely(start) ? "a safetensors file" : guess_file_kind(start);
  if (kind.empty()) refuse("it is damaged, or not a GGUF file");
  refuse("it is not a GGUF file: it is {}", kind);
}

void check_version(std::uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version != 0 && version % (1 << 24) == 0)
    refuse("it is a big-endian GGUF file, and weft reads only little-endian ones");
  refuse("it has version {} of GGUF, and weft reads the versions 2 and 3", version);
}

/// Its place in `value_types`.
std::size_t value_index(const HeaderCursor& cursor, std::uint32_t id) {
  const auto found = std::ranges::find(value_types, id, &ValueType::id);
  if (found == value_types.end()) refuse("{} has the unknown type {}", cursor.subject(), id);
  return found - value_types.begin();
}

template <class Item>
auto take_item(HeaderCursor& cursor) {
  if constexpr (std::is_same_v<Item, std::string>) {
    return cursor.text();
  } else if constexpr (std::is_same_v<Item, bool>) {
    return cursor.number<std::uint8_t>() != 0;
  } else {
    return cursor.number<Item>();
  }
}

/// A value of the type `value_types[index]`, or a list of them.
template <std::size_t Index = 0>
Value take_value(HeaderCursor& cursor, std::size_t index, bool is_list) {
  if constexpr (Index + 1 < value_types.size()) {
    if (index != Index) return take_value<Index + 1>(cursor, index, is_list);
  }
  using Item = std::variant_alternative_t<Index, Value>;
  if (!is_list) return Value(std::in_place_index<Index>, take_item<Item>(cursor));
  const auto count = cursor.number<std::uint64_t>();
  cursor.require(count, value_types[Index].bytes);
  std::vector<Item> items;
  items.reserve(count);
  for (std::uint64_t i = 0; i < count; ++i) items.emplace_back(take_item<Item>(cursor));
  return Value(std::in_place_index<Index + value_types.size()>, std::move(items));
}

/// Passes over the count and the items of a list.
void skip_list(HeaderCursor& cursor, std::uint32_t item_type, int depth = 1) {
  if (depth > max_nesting) refuse("{} nests more than {} lists", cursor.subject(), max_nesting);
  const auto count = cursor.number<std::uint64_t>();
  if (item_type == list_type_id) {
    for (std::uint64_t i = 0; i < count; ++i)
      skip_list(cursor, cursor.number<std::uint32_t>(), depth + 1);
    return;
  }
  const int item_bytes = value_types[value_index(cursor, item_type)].bytes;
  cursor.require(count, item_bytes);
  if (item_type != text_type_id) {
    cursor.take(count * item_bytes);
    return;
  }
  for (std::uint64_t i = 0; i < count; ++i) cursor.text();
}

/// Whether the reader itself needs the value, and so must see it even if it is a list.
bool is_structural(std::string_view key) {
  return key == "general.alignment" || key.starts_with("split.");
}

void take_metadata(HeaderCursor& cursor, std::uint64_t count, Lists lists, PartHeader& header) {
  std::set<std::string> keys;
  for (std::uint64_t i = 0; i < count; ++i) {
    cursor.set_subject(fmt::format("key {} of {}", i + 1, count));
    std::string key(cursor.text());
    if (key.empty()) refuse("{} is empty", cursor.subject());
    if (!keys.insert(key).second) refuse("the key '{:.200}' comes twice", key);
    cursor.set_subject(fmt::format("the value of '{:.200}'", key));
    auto type = cursor.number<std::uint32_t>();
    const bool is_list = type == list_type_id;
    if (is_list) type = cursor.number<std::uint32_t>();
    if (is_list && !is_structural(key) && (type == list_type_id || lists == Lists::skip)) {
      skip_list(cursor, type);
      header.skipped_keys.push_back(std::move(key));
    } else {
      Value value = take_value(cursor, value_index(cursor, type), is_list);
      header.metadata.emplace(std::move(key), std::move(value));
    }
  }
}

/// Its offset still counts from the start of the data.
Record take_record(HeaderCursor& cursor) {
  Record record;
  record.name = cursor.text();
  const auto rank = cursor.number<std::uint32_t>();
  if (std::cmp_greater(rank, max_rank))
    refuse("the tensor '{:.200}' has {} axes, and the limit is {}", record.name, rank, max_rank);
  record.shape.resize(rank);
  for (std::uint32_t axis = rank; axis > 0; --axis)
    record.shape[axis - 1] = cursor.number<std::int64_t>();
  record.type = TensorType::numbered(cursor.number<std::uint32_t>());
  record.offset = cursor.number<std::uint64_t>();

  // No block is larger than its elements are in f32, so its bytes cannot overflow either.
  const TensorType& type = record.type;
  const Spec decoded = checked_spec(record.name, type.dtype.value_or(DType::f32), record.shape);
  if (const std::int64_t columns = rank > 0 ? record.shape.back() : 1;
      columns % type.block_size != 0) {
    refuse("the tensor '{:.200}' has rows of {} elements, and a block of {} has {}", record.name,
           columns, type.name, type.block_size);
  }
  record.bytes = decoded.numel() / type.block_size * type.block_bytes;
  return record;
}

/// Checks the offsets, and makes them count from the start of the file.
void place_records(std::vector<Record>& records, std::uint64_t data_start, std::uint64_t alignment,
                   std::uint64_t file_bytes) {
  std::vector<const Record*> by_place;
  for (Record& record : records) {
    if (record.offset % alignment != 0) {
      refuse("the tensor '{:.200}' has the offset {}, which is no multiple of the alignment, {}",
             record.name, record.offset, alignment);
    }
    if (record.offset >= std::uint64_t{1} << 62)
      refuse("the tensor '{:.200}' has the impossible offset {}", record.name, record.offset);
    record.offset += data_start;
    if (record.bytes > 0) by_place.push_back(&record);
  }
  std::ranges::sort(by_place, {}, &Record::offset);
  std::uint64_t end = 0;
  for (std::size_t i = 0; i < by_place.size(); ++i) {
    if (by_place[i]->offset < end) {
      refuse("the tensors '{:.200}' and '{:.200}' overlap", by_place[i - 1]->name,
             by_place[i]->name);
    }
    end = by_place[i]->offset + by_place[i]->bytes;
  }
  if (end > file_bytes)
    refuse("it is cut off: its tensors end at byte {}, and it has {} bytes", end, file_bytes);
}

}  // namespace

Spec Record::stored_spec() const {
  if (type.dtype) return {*type.dtype, shape};
  Shape rows = shape;
  rows.back() = shape.back() / type.block_size * type.block_bytes;
  return {DType::u8, rows};
}

PartHeader parse_header(std::uint64_t file_bytes, const ReadBytes& read, Lists lists) {
  check_signature(file_bytes, read);
  HeaderCursor cursor(file_bytes, read);
  cursor.take(signature.size());
  check_version(cursor.number<std::uint32_t>());
  const auto tensors = cursor.number<std::uint64_t>();
  const auto keys = cursor.number<std::uint64_t>();
  if (tensors > max_tensors)
    refuse("it claims {} tensors, and the limit is {}", tensors, max_tensors);
  if (keys > max_keys) refuse("it claims {} keys, and the limit is {}", keys, max_keys);

  PartHeader header;
  take_metadata(cursor, keys, lists, header);
  constexpr int least_record_bytes = 24;
  cursor.set_subject(fmt::format("the list of its {} tensors", tensors));
  cursor.require(tensors, least_record_bytes);
  header.records.reserve(tensors);
  for (std::uint64_t i = 0; i < tensors; ++i) header.records.push_back(take_record(cursor));
  require_distinct_names(header.records);
  const std::int64_t alignment = alignment_of(header.metadata);
  place_records(header.records, round_up(static_cast<std::int64_t>(cursor.position()), alignment),
                alignment, file_bytes);
  return header;
}

std::int64_t alignment_of(const Metadata& metadata) {
  const auto found = metadata.find("general.alignment");
  if (found == metadata.end()) return 32;
  const auto* alignment = std::get_if<std::uint32_t>(&found->second);
  if (!alignment || !std::has_single_bit(*alignment) || *alignment > max_alignment) {
    refuse("general.alignment is {:.200}, and should be a power of two up to {}, of the type u32",
           describe(found->second), max_alignment);
  }
  return *alignment;
}

std::int64_t count_at(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return 0;
  const std::int64_t count = integer_in(found->second).value_or(-1);
  if (count < 0 || count > std::numeric_limits<std::int32_t>::max())
    refuse("{} is {:.200}, and should be a count", key, describe(found->second));
  return count;
}

void require_distinct_names(const std::vector<Record>& records) {
  std::unordered_set<std::string_view> names;
  for (const Record& record : records) {
    if (!names.insert(record.name).second) refuse("the name '{:.200}' comes twice", record.name);
  }
}

}  // namespace weft::gguf
