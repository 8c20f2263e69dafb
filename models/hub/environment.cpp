#include "hub/environment.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include <weft/encoding.h>

#include "fail.h"
#include "reading/file.h"

namespace weft::models::hub {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_switched_on(const char* name) {
  std::string value = variable(name);
  for (char& letter : value)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

long seconds_variable(const char* name, long fallback) {
  const long seconds = std::strtol(variable(name).c_str(), nullptr, 10);
  return seconds > 0 ? std::min(seconds, 86'400L) : fallback;
}

std::string user_folder() {
  std::string folder = variable("HOME");
  if (folder.empty()) fail(ErrorKind::io, "HOME is not set, so set HF_HOME to a folder for models");
  return folder;
}

std::string path_variable(const char* name) {
  const std::string path = variable(name);
  return path == "~" || path.starts_with("~/") ? user_folder() + path.substr(1) : path;
}

std::string home() {
  if (std::string folder = path_variable("HF_HOME"); !folder.empty()) return folder;
  const std::string caches = path_variable("XDG_CACHE_HOME");
  return (caches.empty() ? user_folder() + "/.cache" : caches) + "/huggingface";
}

}  // namespace

std::string cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (std::string folder = path_variable(name); !folder.empty()) return folder;
  }
  return home() + "/hub";
}

std::string endpoint() {
  std::string url = variable("HF_ENDPOINT");
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? "https://huggingface.co" : url;
}

std::string token() {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string text = variable("HF_TOKEN");
  if (text.empty()) {
    std::string file = path_variable("HF_TOKEN_PATH");
    if (file.empty()) file = home() + "/token";
    if (std::error_code ignored; std::filesystem::is_regular_file(file, ignored))
      text = read_file(file, 1 << 16);
  }
  text = std::string(without_byte_order_mark(text));
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  if (std::ranges::any_of(text,
                          [](unsigned char letter) { return letter <= ' ' || letter > '~'; })) {
    fail(ErrorKind::argument,
         "the Hugging Face token holds a space or a character that no token has");
  }
  return text;
}

bool is_offline() { return is_switched_on("HF_HUB_OFFLINE"); }

long patience_seconds() { return seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", 30); }

long short_patience_seconds() {
  return seconds_variable("HF_HUB_ETAG_TIMEOUT", std::min(patience_seconds(), 10L));
}

}  // namespace weft::models::hub
