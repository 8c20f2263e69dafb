// The settings that all of Hugging Face's clients take from the environment.

#pragma once

#include <string>

namespace weft::models::hub {

std::string cache_folder();
/// Without a slash at its end.
std::string endpoint();
/// Empty if there is none, or if its use is switched off.
std::string token();
bool is_offline();
/// For how long a request may stall.
long patience_seconds();
/// The same, for a request whose answer is not needed.
long short_patience_seconds();

}  // namespace weft::models::hub
