// Renaming the index is the one step that switches from the old set of shards to the new. If the
// old set has the names that the new one wants, the new one is first written under interim names:
//
//   1. write STEM-00001-of-00002.1.safetensors and so on, and then an index that names those;
//   2. link them to STEM-00001-of-00002.safetensors and so on, and then write the final index;
//   3. remove every shard of this stem that no index in the folder names.

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include <weft/os.h>

#include "core/arithmetic.h"
#include "core/os/descriptor.h"
#include "core/os/files.h"
#include "io/damage.h"
#include "io/safetensors_file.h"
#include "io/shards.h"

namespace weft::shards {
namespace {

namespace fs = std::filesystem;

/// The tensors of each shard.
std::vector<StateDict> split(const StateDict& tensors, std::int64_t max_shard_bytes) {
  if (max_shard_bytes < 1)
    fail(ErrorKind::argument, "expected a positive max_shard_bytes, got {}", max_shard_bytes);
  std::vector<StateDict> parts;
  std::int64_t room = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t bytes = tensor.numel() * size_of(tensor.dtype());
    if (parts.empty() || bytes > room) {
      parts.emplace_back();
      room = max_shard_bytes;
    }
    parts.back()[name] = tensor;
    room -= bytes;
  }
  return parts;
}

/// Takes `start` and then at least `least` digits off the front of `text`, if they are there.
bool take_number(std::string_view& text, std::string_view start, std::size_t least) {
  if (!text.starts_with(start)) return false;
  const std::size_t end = std::min(text.find_first_not_of("0123456789", start.size()), text.size());
  if (end < start.size() + least) return false;
  text.remove_prefix(end);
  return true;
}

/// A generation is a set of names for the shards. Generation 0 has the usual ones.
class ShardWriter {
 public:
  ShardWriter(const std::string& path, const StateDict& tensors, const FileOptions& options)
      : path_(path),
        folder_(path.substr(0, path.rfind('/') + 1)),
        stem_(path.substr(folder_.size(), path.size() - folder_.size() - suffix.size())),
        parts_(split(tensors, options.max_shard_bytes)),
        metadata_(options.metadata),
        lock_(folder_ + '.') {}

  void run() const {
    // What a killed save left may take the room that this one needs.
    remove_unlisted(Leftovers::interim);
    int generation = 0;
    while (is_taken(generation)) ++generation;
    write_set(generation);
    if (generation > 0) give_usual_names(generation);
    remove_unlisted(Leftovers::all);
  }

 private:
  enum class Leftovers : std::uint8_t { interim, all };

  std::string name_of(std::size_t part, int generation) const {
    return fmt::format("{}-{:05}-of-{:05}{}.safetensors", stem_, part + 1, parts_.size(),
                       generation > 0 ? fmt::format(".{}", generation) : "");
  }
  std::string path_of(std::size_t part, int generation) const {
    return folder_ + name_of(part, generation);
  }
  /// One name serves all shards, so a later save finds it whatever their number.
  std::string temporary() const { return folder_ + stem_ + ".weft-shard.partial"; }

  bool is_taken(int generation) const {
    std::error_code ignored;
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      if (fs::exists(fs::symlink_status(path_of(part, generation), ignored))) return true;
    }
    return false;
  }

  std::string index_text(int generation) const {
    std::int64_t total = 0;
    std::string map;
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      const std::string file = safetensors::json_string(name_of(part, generation));
      for (const auto& [name, tensor] : parts_[part]) {
        map += fmt::format("{}\n    {}: {}", map.empty() ? "" : ",", safetensors::json_string(name),
                           file);
        total = checked_add(total, tensor.numel() * size_of(tensor.dtype()));
      }
    }
    std::string text = fmt::format(
        "{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n", total,
        map);
    try {
      read_index(text);
    } catch (const Damage& damage) {
      fail(ErrorKind::argument, "'{}' could not be read again: {}", path_, damage.what());
    }
    return text;
  }

  void write_set(int generation) const {
    os::AtomicFile index(path_);
    index.write(index_text(generation));
    std::error_code ignored;
    try {
      for (std::size_t part = 0; part < parts_.size(); ++part) {
        const std::string path = path_of(part, generation);
        const fs::file_status old = fs::status(path_of(part, 0), ignored);
        safetensors::write(path, parts_[part], metadata_,
                           {.temporary = temporary(), .is_private = fs::exists(old)});
        if (fs::exists(old)) fs::permissions(path, old.permissions(), ignored);
      }
      index.commit();
    } catch (...) {
      // Where locks do not reach across machines, another save may have committed these names.
      const std::set<std::string> listed = listed_files(path_).value_or(std::set<std::string>());
      for (std::size_t part = 0; part < parts_.size(); ++part) {
        if (!listed.contains(name_of(part, generation)))
          fs::remove(path_of(part, generation), ignored);
      }
      throw;
    }
  }

  void give_usual_names(int generation) const {
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      const std::string usual = path_of(part, 0);
      std::error_code error;
      if (fs::is_symlink(usual, error)) {
        safetensors::write(usual, parts_[part], metadata_);
        continue;
      }
      fs::remove(usual, error);
      fs::create_hard_link(path_of(part, generation), usual, error);
      // Some file systems have no links.
      if (error) safetensors::write(usual, parts_[part], metadata_, {.temporary = temporary()});
    }
    lock_.flush();
    os::AtomicFile index(path_);
    index.write(index_text(0));
    index.commit();
  }

  /// The files that an index on the disk names. Nothing if that is unknown.
  static std::optional<std::set<std::string>> listed_files(const std::string& index) {
    std::set<std::string> files;
    std::error_code ignored;
    if (fs::status(index, ignored).type() == fs::file_type::not_found) return files;
    try {
      for (const auto& entry : read_index(InputFile(index))) files.insert(entry.second);
    } catch (const std::runtime_error&) {
      return {};
    }
    return files;
  }

  bool is_among(Leftovers leftovers, std::string_view name) const {
    if (!take_number(name, stem_ + '-', 5) || !take_number(name, "-of-", 5)) return false;
    const bool is_interim = take_number(name, ".", 1);
    return name == ".safetensors" && (is_interim || leftovers == Leftovers::all);
  }

  void remove_unlisted(Leftovers leftovers) const {
    std::optional<std::set<std::string>> listed = listed_files(path_);
    if (!listed) return;
    std::error_code ignored;
    std::vector<std::string> candidates;
    for (fs::directory_iterator at(folder_ + '.', ignored), end; at != end; at.increment(ignored)) {
      const std::string name = at->path().filename();
      if (is_among(leftovers, name)) candidates.push_back(name);
      // A user may keep an earlier set by renaming its index.
      if (name.ends_with(suffix))
        listed->merge(listed_files(folder_ + name).value_or(std::set<std::string>()));
    }
    fs::remove(temporary(), ignored);
    for (const std::string& name : candidates) {
      if (!listed->contains(name)) fs::remove(folder_ + name, ignored);
    }
  }

  std::string path_;
  std::string folder_;  // With its last slash, or empty.
  std::string stem_;
  std::vector<StateDict> parts_;
  Metadata metadata_;
  os::FolderLock lock_;  // Two saves at once would take each other's shards for leftovers.
};

}  // namespace

void save(const std::string& path, const StateDict& tensors, const FileOptions& options) {
  os::require_valid_path(path);
  ShardWriter(path, tensors, options).run();
}

}  // namespace weft::shards
