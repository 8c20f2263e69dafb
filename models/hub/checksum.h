#pragma once

#include <filesystem>
#include <string_view>

namespace weft::models::hub {

/// Whether the file has the hash that its ETag gives: SHA-256 for a file in Git LFS, and git's
/// SHA-1 for any other. An ETag of another form, as a mirror may send, fits any content.
bool fits_etag(const std::filesystem::path& file, std::string_view etag);

}  // namespace weft::models::hub
