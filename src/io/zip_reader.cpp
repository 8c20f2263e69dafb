#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include <weft/threads.h>

#include "core/tensor_impl.h"
#include "io/bytes.h"
#include "io/zip.h"

namespace weft::zip {
namespace {

/// In a field of 32 bits, it says that the value is in the zip64 extension.
constexpr std::uint64_t overflowed = 0xFFFFFFFF;

/// A record of the directory, with its name, extensions and comment.
constexpr std::uint64_t longest_record = 46 + 3 * 0xFFFF;
/// What is read at once. It fits a core's cache.
constexpr std::uint64_t block_bytes = 1 << 19;

/// Of the directory.
struct Extent {
  std::uint64_t offset;
  std::uint64_t size;
};

void expect_signature(ByteReader& reader, std::string_view signature) {
  if (reader.take(signature.size()) != signature) refuse("its zip directory is damaged");
}

Extent find_directory(const InputFile& file) {
  // The last record is followed only by a comment, and by nothing if that is empty.
  constexpr std::uint64_t record_bytes = 22;
  constexpr std::uint64_t locator_bytes = 20;
  constexpr std::uint64_t tail_bytes = locator_bytes + record_bytes + 0xFFFF;
  const std::string bytes = file.read(file.size() - std::min(file.size(), tail_bytes), tail_bytes);
  const std::string_view tail = bytes;
  const std::size_t end = tail.rfind("PK\5\6", tail.size() - record_bytes);
  if (end == std::string_view::npos) refuse("it is cut off: it has no zip directory at its end");

  ByteReader record(tail.substr(end), "its zip directory");
  record.take(12);
  std::uint64_t size = record.number(4);
  std::uint64_t offset = record.number(4);
  if (end >= locator_bytes && tail.substr(end - locator_bytes).starts_with("PK\6\7")) {
    ByteReader locator(tail.substr(end - locator_bytes + 8), "its zip directory");
    const std::string wide_record = file.read(locator.number(8), 56);
    ByteReader wide(wide_record, "its zip directory");
    expect_signature(wide, "PK\6\6");
    wide.take(36);
    size = wide.number(8);
    offset = wide.number(8);
  }
  if (offset > file.size() || size > file.size() - offset) refuse("its zip directory is cut off");
  return {offset, size};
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

Member read_member(ByteReader& directory, const InputFile& file) {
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

/// Where in the file the member's packed bytes start.
std::uint64_t packed_offset(const Member& member) {
  constexpr std::uint64_t header_bytes = 30;
  const std::string header = member.file.read(member.header_offset, header_bytes);
  ByteReader local(header, "a zip member");
  expect_signature(local, "PK\3\4");
  local.take(22);
  const std::uint64_t name_length = local.number(2);
  const std::uint64_t start = member.header_offset + header_bytes + name_length + local.number(2);
  if (start > member.file.size() || member.packed_size > member.file.size() - start)
    refuse("a zip member is cut off");
  return start;
}

/// Reads a member's content from its start, and checks the checksum at its end.
class ContentReader {
 public:
  explicit ContentReader(const Member& member)
      : member_(member), next_(packed_offset(member)), end_(next_ + member.packed_size) {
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
      copy_to(bytes, count);
    }
    done_ += count;
    // PyTorch can be told to write no checksums.
    if (done_ == member_.size && member_.checksum != 0 && checksum_ != member_.checksum) {
      refuse("its member '{:.200}' is damaged: the checksum differs", member_.name);
    }
  }

 private:
  /// Each block is summed by the thread that read it, while it is still in the cache.
  void copy_to(Bytef* to, std::uint64_t count) {
    std::vector<uLong> checksums((count - 1) / block_bytes + 1);
    const auto length_of = [&](std::uint64_t block) {
      return std::min(block_bytes, count - block * block_bytes);
    };
    parallel_for(std::ssize(checksums), 4, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t block = begin; block < end; ++block) {
        const std::uint64_t at = block * block_bytes;
        member_.file.read_into(to + at, next_ + at, length_of(block));
        checksums[block] = crc32_z(0, to + at, length_of(block));
      }
    });
    for (std::size_t block = 0; block < checksums.size(); ++block)
      checksum_ =
          crc32_combine(checksum_, checksums[block], static_cast<z_off_t>(length_of(block)));
    next_ += count;
  }

  void inflate_to(Bytef* to, std::uint64_t count) {
    constexpr std::uint64_t most_at_once = 1 << 30;
    for (Bytef* const end = to + count; to < end; to = stream_.next_out) {
      if (stream_.avail_in == 0) {
        const std::uint64_t wanted = std::clamp<std::uint64_t>(count, 512, block_bytes);
        packed_ = member_.file.read(next_, std::min(wanted, end_ - next_));
        next_ += packed_.size();
        stream_.next_in = reinterpret_cast<const Bytef*>(packed_.data());
        stream_.avail_in = static_cast<uInt>(packed_.size());
      }
      stream_.next_out = to;
      stream_.avail_out = static_cast<uInt>(std::min<std::uint64_t>(end - to, most_at_once));
      const int status = inflate(&stream_, Z_NO_FLUSH);
      checksum_ = crc32_z(checksum_, to, stream_.next_out - to);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.next_out < end)) {
        refuse("its member '{:.200}' is damaged, and does not inflate", member_.name);
      }
    }
  }

  const Member& member_;
  std::uint64_t next_;  // The packed bytes that are still to be read lie between these two offsets.
  std::uint64_t end_;
  std::string packed_;  // The input of `stream_`.
  z_stream stream_ = {};
  std::uint64_t done_ = 0;
  uLong checksum_ = 0;
};

}  // namespace

std::vector<Member> members_of(const InputFile& file) {
  Extent unparsed = find_directory(file);
  std::vector<Member> members;
  std::uint64_t room = file.size();
  std::uint64_t inflated = 0;
  // It is read block by block, so a false size costs no memory, and a true one needs no limit.
  std::string block;
  ByteReader directory(block, "its zip directory");
  while (unparsed.size > 0) {
    if (directory.rest().size() < std::min(longest_record, unparsed.size)) {
      block = file.read(unparsed.offset, std::min(block_bytes, unparsed.size));
      directory = {block, "its zip directory"};
    }
    const std::uint64_t before = directory.rest().size();
    const Member& member = members.emplace_back(read_member(directory, file));
    const std::uint64_t taken = before - directory.rest().size();
    unparsed = {unparsed.offset + taken, unparsed.size - taken};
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
    const std::uint64_t start = packed_offset(*this) + offset;
    if (file.maps(start, spec.dtype)) return file.tensor_at(start, spec);
  }
  ContentReader reader(*this);
  std::string skipped(offset, '\0');
  reader.read(skipped.data(), skipped.size());
  Tensor tensor = allocate_tensor(spec);
  reader.read(address_of(tensor), spec.numel() * size_of(spec.dtype));
  return tensor;
}

}  // namespace weft::zip
