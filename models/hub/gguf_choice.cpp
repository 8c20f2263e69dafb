#include "hub/gguf_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include <weft/io/gguf.h>

#include "fail.h"

namespace weft::models::hub {
namespace {

constexpr std::string_view gguf_suffix = ".gguf";

std::string folded_name(std::string_view name) {
  std::string folded(name);
  for (char& letter : folded) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return folded;
}

/// In lower case, with a hyphen at both ends and in place of each separator. An underscore is one
/// only before letters and a digit, so model_q4_k_m has the words "model" and "q4_k_m".
std::string hyphenated_words(std::string_view name) {
  std::string words = '-' + folded_name(name) + '-';
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at] == '.' || words[at] == '/' || words[at] == ' ') words[at] = '-';
    if (words[at] != '_') continue;
    const std::size_t end = words.find_first_not_of("abcdefghijklmnopqrstuvwxyz", at + 1);
    if (end > at + 1 && words[end] >= '0' && words[end] <= '9') words[at] = '-';
  }
  return words;
}

std::string first_part_of(const std::string& file) {
  const std::optional<gguf::PartName> part = gguf::PartName::parse(file);
  return part ? part->with_number(1) : file;
}

std::string gguf_stem(const std::string& file) {
  const std::optional<gguf::PartName> part = gguf::PartName::parse(file);
  return part ? part->stem : file.substr(0, file.size() - gguf_suffix.size());
}

/// The part of a multimodal model that reads images comes in the same formats as the model.
bool is_projector(const std::string& file) {
  return folded_name(file.substr(file.rfind('/') + 1)).find("mmproj") != std::string::npos;
}

std::string listed_choices(const std::set<std::string>& choices) {
  constexpr std::size_t most_listed = 100;
  std::string list;
  std::size_t listed = 0;
  for (const std::string& choice : choices) {
    if (listed++ == most_listed) return list + ", and more";
    list += fmt::format("{}{:.200}", list.empty() ? "" : ", ", choice);
  }
  return list;
}

}  // namespace

bool is_gguf_name(std::string_view name) { return folded_name(name).ends_with(gguf_suffix); }

std::vector<std::string> gguf_files_in(const std::filesystem::path& folder, int levels) {
  using std::filesystem::directory_options;
  using Walk = std::filesystem::recursive_directory_iterator;
  std::vector<std::string> files;
  std::error_code error;
  for (Walk at(folder, directory_options::skip_permission_denied, error); !error && at != Walk();
       at.increment(error)) {
    if (at.depth() >= levels) at.disable_recursion_pending();
    std::error_code ignored;
    if (is_gguf_name(at->path().native()) && !at->is_directory(ignored))
      files.push_back(at->path().lexically_relative(folder));
  }
  return files;
}

std::vector<std::string> gguf_files_for(const std::vector<std::string>& files,
                                        std::string_view tag) {
  if (tag.empty()) return {};
  const bool is_name = is_gguf_name(tag);
  const std::string wanted = is_name ? '/' + folded_name(tag) : hyphenated_words(tag);
  std::set<std::string> best;
  std::set<std::string> others;
  for (const std::string& file : files) {
    if (is_name) {
      if (('/' + folded_name(file)).ends_with(wanted))
        (file == tag ? best : others).insert(first_part_of(file));
    } else if (const std::string words = hyphenated_words(gguf_stem(file));
               words.find(wanted) != std::string::npos && !is_projector(file)) {
      (words.ends_with(wanted) ? best : others).insert(first_part_of(file));
    }
  }
  const std::set<std::string>& chosen = best.empty() ? others : best;
  return {chosen.begin(), chosen.end()};
}

std::string gguf_tags_of(const std::vector<std::string>& files) {
  std::map<std::string, std::set<std::string>> by_last_word;
  for (const std::string& file : files) {
    if (is_projector(file)) continue;
    std::string words = hyphenated_words(gguf_stem(file));
    words.pop_back();
    by_last_word[words.substr(words.rfind('-') + 1)].insert(first_part_of(file));
  }
  std::set<std::string> tags;
  for (const auto& [word, sharers] : by_last_word) {
    if (sharers.size() > 1 || word.empty()) {
      tags.insert(sharers.begin(), sharers.end());
    } else {
      const std::string stem = gguf_stem(*sharers.begin());
      tags.insert(stem.substr(stem.size() - word.size()));
    }
  }
  return listed_choices(tags);
}

std::string choose_gguf_file(const std::string& model, const std::vector<std::string>& files,
                             std::string_view tag) {
  const std::vector<std::string> meant = gguf_files_for(files, tag);
  if (meant.size() == 1) return meant[0];
  if (meant.size() > 1) {
    fail(ErrorKind::argument,
         "'{}' has several GGUF files for '{:.200}'; after the colon, name one of {}", model, tag,
         listed_choices({meant.begin(), meant.end()}));
  }
  const std::string tags = gguf_tags_of(files);
  if (tags.empty()) fail(ErrorKind::argument, "'{}' has no GGUF file of a model", model);
  fail(ErrorKind::argument, "'{}' has no GGUF file for '{:.200}'; the choices are {}", model, tag,
       tags);
}

}  // namespace weft::models::hub
