#include <weft/encoding.h>
#include <weft/grad_mode.h>
#include <weft/io/files.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <unordered_set>

#include "io/damage.h"
#include "io/file_kind.h"
#include "io/numpy.h"
#include "io/pytorch.h"
#include "io/safetensors_file.h"
#include "io/shards.h"

namespace weft {
namespace {

Listing list_file(const std::string& path, bool may_be_index);

/// Puts the file's name on what is wrong with it.
template <class Work>
auto for_file(const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const Damage& damage) {
    fail(ErrorKind::format, "'{}' cannot be read: {}", path, damage.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::out_of_memory, "out of memory while reading '{}'", path);
  }
}

Listing list_archive(const MappedFile& file) {
  const std::vector<zip::Member> members = zip::members_of(file);
  if (pytorch::is_checkpoint(members)) return pytorch::list(members);
  const auto is_array = [](const zip::Member& member) { return member.name.ends_with(".npy"); };
  if (!members.empty() && std::ranges::none_of(members, is_array)) {
    refuse("it is a zip archive, but neither PyTorch's nor NumPy's");
  }
  return numpy::list_npz(members);
}

Listing list_shards(const std::string& path, std::string_view index) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  Listing listing{"sharded"};
  std::map<std::string, std::map<std::string, Listing::Entry>> shards;
  for (const auto& [name, file] : shards::read_index(index)) {
    const auto [shard, is_new] = shards.try_emplace(file);
    if (is_new) {
      Listing part = list_file(folder + file, false);
      listing.metadata.merge(part.metadata);
      for (const Listing::Entry& entry : part.entries) shard->second.emplace(entry.name, entry);
    }
    const auto entry = shard->second.find(name);
    if (entry == shard->second.end())
      refuse("its shard '{:.200}' has no tensor '{:.200}'", file, name);
    listing.entries.push_back(entry->second);
  }
  return listing;
}

bool is_json_object(std::string_view content) {
  const std::string_view text = without_byte_order_mark(content.substr(0, 256));
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && text[first] == '{';
}

Listing list_content(const std::string& path, const MappedFile& file, bool may_be_index) {
  const std::string_view content = file.content();
  if (!safetensors::is_likely(content)) {
    if (content.starts_with(numpy::signature)) return numpy::list_npy(file);
    if (content.starts_with("PK\3\4") || content.starts_with("PK\5\6")) return list_archive(file);
    if (may_be_index && is_json_object(content)) return list_shards(path, content);
    if (const std::string_view kind = guess_file_kind(content); !kind.empty())
      refuse("it is {}", kind);
    if (!safetensors::could_be(content)) {
      refuse("it is damaged, or not safetensors, .npy, .npz or a PyTorch checkpoint");
    }
  }
  return safetensors::File(path, file).listing();
}

Listing list_file(const std::string& path, bool may_be_index) {
  return for_file(path, [&] {
    Listing listing = list_content(path, MappedFile(path), may_be_index);
    std::unordered_set<std::string_view> names;
    for (const Listing::Entry& entry : listing.entries) {
      if (!names.insert(entry.name).second) refuse("the name '{:.200}' comes twice", entry.name);
    }
    return listing;
  });
}

}  // namespace

StateDict load(const std::string& path) {
  const OpScope scope("load");
  const Listing listing = list_file(path, true);
  StateDict tensors;
  for (const Listing::Entry& entry : listing.entries)
    tensors[entry.name] = for_file(path, entry.read);
  return tensors;
}

FileContents inspect(const std::string& path) {
  const OpScope scope("inspect");
  Listing listing = list_file(path, true);
  FileContents contents{std::string(listing.format), {}, std::move(listing.metadata)};
  for (const auto& [name, spec, read] : listing.entries)
    contents.tensors.push_back({name, spec.dtype, spec.shape});
  return contents;
}

void save(const std::string& path, const StateDict& tensors, const FileOptions& options) {
  const OpScope scope("save");
  const NoGrad no_grad;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail(ErrorKind::argument, "the tensor '{}' is undefined", name);
  }
  std::string ending = path;
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (ending.ends_with(".safetensors")) return save_safetensors(path, tensors, {options.metadata});
  if (ending.ends_with(shards::suffix)) return shards::save(path, tensors, options);
  if (!ending.ends_with(".npy") && !ending.ends_with(".npz")) {
    fail(ErrorKind::argument, "'{}' must end in .safetensors, {}, .npz or .npy", path,
         shards::suffix);
  }
  if (!options.metadata.empty()) fail(ErrorKind::argument, "'{}' has no room for metadata", path);
  if (ending.ends_with(".npz")) return numpy::save_npz(path, tensors);
  if (tensors.size() != 1) {
    fail(ErrorKind::argument, "'{}' can hold one tensor, and not {}; use .npz", path,
         tensors.size());
  }
  numpy::save_npy(path, tensors.begin()->first, tensors.begin()->second);
}

}  // namespace weft
