// Every size and offset goes in the zip64 extension, so that large archives are no other case.

#include <zlib.h>

#include <weft/json.h>

#include "io/bytes.h"
#include "io/zip.h"

namespace weft::zip {
namespace {

constexpr std::uint64_t version = 45;
constexpr std::uint64_t see_extension = ~std::uint64_t{0};
constexpr std::size_t alignment = 64;

struct Field {
  std::uint64_t value;
  std::size_t width;
};

std::string record(std::string start, std::initializer_list<Field> fields) {
  for (const auto [value, width] : fields) append_number(start, value, width);
  return start;
}

}  // namespace

void Writer::add(std::string_view name, std::string_view head, std::string_view body) {
  if (name.size() > 0xFFFF || name.find('\0') != std::string_view::npos) {
    fail(ErrorKind::argument, "a zip archive cannot hold the name '{:.200}'", name);
  }
  if (!json::try_quote(name))
    fail(ErrorKind::argument, "names must be UTF-8, and {} is not",
         json::quote(name.substr(0, 200)));
  uLong checksum = 0;
  for (const std::string_view part : {head, body}) {
    if (!part.empty())
      checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  const std::uint64_t size = head.size() + body.size();
  constexpr std::uint64_t utf8_names = 1 << 11;
  constexpr std::uint64_t start_of_1980 = 0x00210000;
  const std::string shared = record("", {{version, 2},
                                         {utf8_names, 2},
                                         {0, 2},
                                         {start_of_1980, 4},
                                         {checksum, 4},
                                         {see_extension, 8},
                                         {name.size(), 2}});

  // A second extension, which readers do not know and pass over, is the padding.
  constexpr std::size_t extension_bytes = 24;
  std::string local = "PK\3\4" + shared;
  const std::size_t padding =
      -(offset_ + local.size() + 2 + name.size() + extension_bytes) % alignment;
  append_number(local, extension_bytes + padding, 2);
  local +=
      record(std::string(name), {{1, 2}, {16, 2}, {size, 8}, {size, 8}, {0xD935, 2}, {padding, 2}});
  local.append(padding, '\0');
  for (const std::string_view part : {std::string_view(local), head, body}) file_.write(part);

  directory_ += record("PK\1\2", {{version, 2}});
  directory_ += record(shared, {{28, 2}, {0, 6}, {0, 4}, {see_extension, 4}});
  directory_ += record(std::string(name), {{1, 2}, {24, 2}, {size, 8}, {size, 8}, {offset_, 8}});
  offset_ += local.size() + size;
  ++count_;
}

void Writer::commit() {
  const std::uint64_t size = directory_.size();
  file_.write(directory_);
  // NumPy knows an empty archive by its starting with the last record.
  if (count_ > 0) {
    file_.write(record("PK\6\6", {{44, 8},
                                  {version, 2},
                                  {version, 2},
                                  {0, 8},
                                  {count_, 8},
                                  {count_, 8},
                                  {size, 8},
                                  {offset_, 8}}));
    file_.write(record("PK\6\7", {{0, 4}, {offset_ + size, 8}, {1, 4}}));
  }
  const std::uint64_t narrow = count_ > 0 ? see_extension : 0;
  file_.write(record("PK\5\6", {{0, 4}, {narrow, 4}, {narrow, 8}, {0, 2}}));
  file_.commit();
}

}  // namespace weft::zip
