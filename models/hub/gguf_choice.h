// Chooses among the GGUF files of a folder or a repository by a tag, such as Q4_K_M. Files are
// named by their paths inside it, and a split file by that of its first part.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models::hub {

/// Whether it ends in .gguf, in either case.
bool is_gguf_name(std::string_view name);

/// Those in a folder, and in so many levels of its subfolders.
std::vector<std::string> gguf_files_in(const std::filesystem::path& folder, int levels);

/// The files that a tag may mean. It is a file's name, or whole words of it in either case, and
/// then the names that end in those words win. Multimodal projectors are found only by their names.
std::vector<std::string> gguf_files_for(const std::vector<std::string>& files,
                                        std::string_view tag);

/// A tag for each model among the files, as a list for a message. Empty if there is none.
std::string gguf_tags_of(const std::vector<std::string>& files);

/// The file that a tag means, or an error that lists the choices.
std::string choose_gguf_file(const std::string& model, const std::vector<std::string>& files,
                             std::string_view tag);

}  // namespace weft::models::hub
