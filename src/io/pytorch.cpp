#include "io/pytorch.h"

#include <algorithm>
#include <map>
#include <memory>

#include "io/bytes.h"
#include "io/pickle.h"
#include "io/pytorch_names.h"

namespace weft::pytorch {
namespace {

constexpr std::string_view pickle_name = "/data.pkl";

bool is_the_pickle(const zip::Member& member) {
  return member.name.ends_with(pickle_name) && !member.name.starts_with("__MACOSX/");
}

/// The pickles at the start of a legacy file. Their text points into the bytes that were read.
struct LegacyPickles {
  pickle::Pickle object;
  pickle::Pickle keys;
  std::uint64_t end = 0;
};

/// Only reading a pickle tells its length, so `head` grows until it holds them all.
LegacyPickles read_legacy_pickles(const InputFile& file, std::string& head) {
  for (std::uint64_t count = 1 << 16;; count = std::min(2 * count, max_header_bytes)) {
    head = file.read(0, count);
    try {
      ByteReader input(head, "its pickle");
      pickle::read(input);  // The magic number.
      const pickle::Pickle version = pickle::read(input);
      if (const std::int64_t number = version[version.root].number; number != 1001)
        refuse("it has version {} of PyTorch's legacy format", number);
      pickle::read(input);  // The machine's facts. The data is little-endian whatever they say.
      LegacyPickles pickles;
      pickles.object = pickle::read(input);
      pickles.keys = pickle::read(input);
      pickles.end = head.size() - input.rest().size();
      return pickles;
    } catch (const CutOff&) {
      if (head.size() == file.size()) throw;
      if (count == max_header_bytes) refuse("its pickle is past the limit of {} bytes", count);
    }
  }
}

/// By key. The pickle refers to a storage as ("storage", its class, its key, ...).
std::map<std::string_view, std::string_view> storage_classes(const pickle::Pickle& object) {
  std::map<std::string_view, std::string_view> classes;
  for (const pickle::Value& value : object.values) {
    if (value.kind != pickle::Value::Kind::persistent) continue;
    const std::vector<pickle::Id>& parts = object[value.arguments].items;
    if (parts.size() >= 3 && object[parts[0]].text == "storage")
      classes.emplace(object[parts[2]].text, object[parts[1]].text);
  }
  return classes;
}

}  // namespace

bool is_checkpoint(const std::vector<zip::Member>& members) {
  return std::ranges::any_of(members, is_the_pickle);
}

bool is_legacy(std::string_view head) {
  // The magic number follows the protocol and perhaps a frame's length. Protocol 1 has it as text.
  constexpr std::string_view magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  return (head.starts_with('\x80') && head.substr(0, 24).find(magic) != std::string_view::npos) ||
         head.starts_with("L119547037146038801333356L\n");
}

Listing list(const std::vector<zip::Member>& members) {
  const zip::Member& pickled = *std::ranges::find_if(members, is_the_pickle);
  if (pickled.size > max_header_bytes) {
    refuse("its pickle has {} bytes, and the limit is {}", pickled.size, max_header_bytes);
  }
  const std::string_view folder(pickled.name.data(), pickled.name.size() - pickle_name.size() + 1);
  Storages storages;
  for (const zip::Member& member : members) {
    if (!member.name.starts_with(folder)) continue;
    const std::string name = member.name.substr(folder.size());
    if (name == "constants.pkl")
      refuse("it is a TorchScript program; save the model's state_dict() instead");
    if (name == "byteorder" && member.head(8) != "little")
      refuse("it comes from a big-endian machine");
    if (constexpr std::string_view data = "data/"; name.starts_with(data)) {
      const auto raw = [member](const Spec& spec) { return member.tensor_at(0, spec); };
      storages.emplace(name.substr(data.size()),
                       std::make_shared<StorageData>(StorageData{member.size, raw}));
    }
  }
  const std::string bytes = pickled.head(pickled.size);
  ByteReader input(bytes, "its pickle");
  return name_values(pickle::read(input), storages);
}

Listing list_legacy(const InputFile& file) {
  std::string head;
  const LegacyPickles pickles = read_legacy_pickles(file, head);
  auto classes = storage_classes(pickles.object);
  Storages storages;
  std::uint64_t offset = pickles.end;
  for (const pickle::Id id : pickles.keys[pickles.keys.root].items) {
    const std::string_view key = pickles.keys[id].text;
    const std::optional<std::uint64_t> width = element_bytes(classes[key]);
    if (!width) refuse("its storage '{:.200}' has the unknown class {:.200?}", key, classes[key]);
    const std::uint64_t count = ByteReader(file.read(offset, 8), "its data").number(8);
    offset += 8;
    if (count > (file.size() - offset) / *width) refuse("its data is cut off");
    const auto raw = [file, offset](const Spec& spec) { return file.tensor_at(offset, spec); };
    if (!storages.emplace(key, std::make_shared<StorageData>(StorageData{count * *width, raw}))
             .second) {
      refuse("its storage '{:.200}' comes twice", key);
    }
    offset += count * *width;
  }
  return name_values(pickles.object, storages);
}

}  // namespace weft::pytorch
