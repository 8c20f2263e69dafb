#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include "core/tensor_impl.h"
#include "io/bytes.h"
#include "io/listing.h"
#include "io/zip.h"

namespace weft::zip {
namespace {

/// In a field of 32 bits, it says that the value is in the zip64 extension.
constexpr std::uint64_t overflowed = 0xFFFFFFFF;

std::string_view from(std::string_view content, std::uint64_t offset) {
  return content.substr(std::min<std::uint64_t>(offset, content.size()));
}

void expect_signature(ByteReader& reader, std::string_view signature) {
  if (reader.take(signature.size()) != signature) refuse("its zip directory is damaged");
}

std::string_view find_directory(std::string_view content) {
  // The last record is followed only by a comment, and by nothing if that is empty.
  constexpr std::size_t record_bytes = 22;
  constexpr std::size_t locator_bytes = 20;
  const std::size_t start = content.size() - std::min(content.size(), record_bytes + 0xFFFF);
  const std::size_t found =
      content.substr(start).rfind("PK\5\6", content.size() - start - record_bytes);
  if (found == std::string_view::npos) refuse("it is cut off: it has no zip directory at its end");
  const std::size_t end = start + found;

  ByteReader record(content.substr(end), "its zip directory");
  record.take(12);
  std::uint64_t size = record.number(4);
  std::uint64_t offset = record.number(4);
  if (end >= locator_bytes && content.substr(end - locator_bytes).starts_with("PK\6\7")) {
    ByteReader locator(content.substr(end - locator_bytes + 8), "its zip directory");
    ByteReader wide(from(content, locator.number(8)), "its zip directory");
    expect_signature(wide, "PK\6\6");
    wide.take(36);
    size = wide.number(8);
    offset = wide.number(8);
  }
  if (size > max_header_bytes) {
    refuse("its zip directory claims {} bytes, and the limit is {}", size, max_header_bytes);
  }
  return ByteReader(from(content, offset), "its zip directory").take(size);
}

void read_wide_fields(ByteReader extensions, Member& member) {
  while (extensions.rest().size() >= 4) {
    const std::uint64_t kind = extensions.number(2);
    ByteReader fields(extensions.take(extensions.number(2)), "its zip directory");
    if (kind != 1) continue;
    for (std::uint64_t* field : {&member.size, &member.packed_size, &member.header_offset}) {
      if (*field == overflowed) *field = fields.number(8);
    }
  }
}

Member read_member(ByteReader& directory, const MappedFile& file) {
  Member member{file, {}};
  expect_signature(directory, "PK\1\2");
  directory.take(4);
  const bool is_encrypted = (directory.number(2) & 1) != 0;
  const std::uint64_t method = directory.number(2);
  directory.take(4);
  member.checksum = static_cast<std::uint32_t>(directory.number(4));
  member.packed_size = directory.number(4);
  member.size = directory.number(4);
  const std::array lengths = {directory.number(2), directory.number(2), directory.number(2)};
  directory.take(8);
  member.header_offset = directory.number(4);
  member.name = directory.take(lengths[0]);
  read_wide_fields({directory.take(lengths[1]), "its zip directory"}, member);
  directory.take(lengths[2]);

  if (is_encrypted) refuse("its member '{:.200}' is encrypted", member.name);
  if (method != 0 && method != Z_DEFLATED) {
    refuse("its member '{:.200}' has the compression method {}, and not deflate", member.name,
           method);
  }
  member.is_deflated = method == Z_DEFLATED;
  if (member.is_deflated ? member.size / max_expansion > member.packed_size
                         : member.size != member.packed_size) {
    refuse("its member '{:.200}' claims to expand from {} to {} bytes", member.name,
           member.packed_size, member.size);
  }
  return member;
}

std::string_view packed_bytes(const Member& member) {
  ByteReader local(from(member.file.content(), member.header_offset), "a zip member");
  expect_signature(local, "PK\3\4");
  local.take(22);
  const std::uint64_t name_length = local.number(2);
  local.take(name_length + local.number(2));
  return local.take(member.packed_size);
}

/// Reads a member's content from its start, and checks the checksum at its end.
class ContentReader {
 public:
  explicit ContentReader(const Member& member) : member_(member), packed_(packed_bytes(member)) {
    if (member.is_deflated && inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ContentReader(const ContentReader&) = delete;
  ContentReader& operator=(const ContentReader&) = delete;
  ~ContentReader() { inflateEnd(&stream_); }

  /// The content must have so many bytes left.
  void read(void* to, std::uint64_t count) {
    if (count == 0) return;
    auto* bytes = static_cast<Bytef*>(to);
    if (member_.is_deflated) {
      inflate_to(bytes, count);
    } else {
      std::memcpy(bytes, packed_.data() + done_, count);
    }
    checksum_ = crc32_z(checksum_, bytes, count);
    done_ += count;
    // PyTorch can be told to write no checksums.
    if (done_ == member_.size && member_.checksum != 0 && checksum_ != member_.checksum) {
      refuse("its member '{:.200}' is damaged: the checksum differs", member_.name);
    }
  }

 private:
  void inflate_to(Bytef* to, std::uint64_t count) {
    constexpr std::uint64_t most_at_once = 1 << 30;
    for (Bytef* const end = to + count; to < end; to = stream_.next_out) {
      stream_.next_in = reinterpret_cast<const Bytef*>(packed_.data());
      const std::uint64_t offered = std::min<std::uint64_t>(packed_.size(), most_at_once);
      stream_.avail_in = static_cast<uInt>(offered);
      stream_.next_out = to;
      stream_.avail_out = static_cast<uInt>(std::min<std::uint64_t>(end - to, most_at_once));
      const int status = inflate(&stream_, Z_NO_FLUSH);
      packed_.remove_prefix(offered - stream_.avail_in);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.next_out < end)) {
        refuse("its member '{:.200}' is damaged, and does not inflate", member_.name);
      }
    }
  }

  const Member& member_;
  std::string_view packed_;
  z_stream stream_ = {};
  std::uint64_t done_ = 0;
  uLong checksum_ = 0;
};

}  // namespace

std::vector<Member> members_of(const MappedFile& file) {
  ByteReader directory(find_directory(file.content()), "its zip directory");
  std::vector<Member> members;
  std::uint64_t room = file.content().size();
  std::uint64_t inflated = 0;
  while (!directory.rest().empty()) {
    const Member& member = members.emplace_back(read_member(directory, file));
    if (member.packed_size > room) refuse("its members are cut off, or overlap");
    room -= member.packed_size;
    if (member.is_deflated) inflated += member.size;
    if (inflated > max_inflated_bytes) {
      refuse("it would expand past the limit of {} bytes", max_inflated_bytes);
    }
  }
  return members;
}

std::string Member::head(std::uint64_t count) const {
  std::string bytes(std::min(count, size), '\0');
  ContentReader(*this).read(bytes.data(), bytes.size());
  return bytes;
}

Tensor Member::tensor_at(std::int64_t offset, const Spec& spec) const {
  if (!is_deflated) {
    const std::int64_t start = packed_bytes(*this).data() - file.content().data() + offset;
    if (start % size_of(spec.dtype) == 0) return file.tensor_at(start, spec);
  }
  ContentReader reader(*this);
  std::string skipped(offset, '\0');
  reader.read(skipped.data(), skipped.size());
  Tensor tensor = allocate_tensor(spec);
  reader.read(address_of(tensor), spec.numel() * size_of(spec.dtype));
  return tensor;
}

}  // namespace weft::zip
