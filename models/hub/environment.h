// The settings that all of Hugging Face's clients take from the environment.

#pragma once

#include <string>

namespace weft::models::hub {

std::string cache_folder();
/// Without a slash at its end.
std::string endpoint();
/// Empty if there is none.
std::string token();
bool is_offline();
long patience_seconds();

}  // namespace weft::models::hub
