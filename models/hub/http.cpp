#include "hub/http.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>

#include "fail.h"

namespace weft::models::http {
namespace {

/// Its functions return whether to go on.
struct Transfer {
  bool take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      response.status =
          std::strtol(std::string(line.substr(line.find(' ') + 1)).c_str(), nullptr, 10);
      response.headers.erase("content-length");
    }
    const std::size_t last = line.find_last_not_of(" \t\r\n");
    if (last == std::string_view::npos) return !(has_enough = response.headers.contains(enough));
    const std::size_t colon = line.find(':');
    if (colon == 0 || colon >= last) return true;
    std::string name(line.substr(0, colon));
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    response.headers[name] =
        line.substr(0, last + 1).substr(line.find_first_not_of(" \t\r\n", colon + 1));
    return true;
  }

  bool take_body(std::string_view bytes) {
    has_enough = response.status != 200;
    if (!has_enough) receive(bytes);
    return !has_enough;
  }

  std::string enough;
  std::function<void(std::string_view)> receive;  ///< Without it, the request is a HEAD.
  Response response = {};
  bool has_enough = false;
  std::exception_ptr thrown = {};
};

/// No exception may pass through libcurl.
template <bool (Transfer::*Take)(std::string_view)>
std::size_t callback(char* bytes, std::size_t, std::size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    return (transfer.*Take)({bytes, count}) ? count : 0;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

Response perform(const Request& request, Transfer transfer) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(
      started == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  if (!handle) fail(ErrorKind::io, "libcurl cannot start");
  std::array<char, CURL_ERROR_SIZE> detail = {};
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(handle.get(), option, value);
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_NOBODY, transfer.receive ? 0L : 1L);
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "weft");
  set(CURLOPT_CONNECTTIMEOUT, request.patience_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.patience_seconds);
  set(CURLOPT_BUFFERSIZE, 1L << 19);
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_HEADERFUNCTION, callback<&Transfer::take_header>);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, callback<&Transfer::take_body>);
  set(CURLOPT_WRITEDATA, &transfer);
  if (!request.token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  // The Python clients and the curl program honour these, and the library does not.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const char* file = std::getenv(variable); file && *file) set(CURLOPT_CAINFO, file);
  }

  const CURLcode result = curl_easy_perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (result != CURLE_OK && !transfer.has_enough) {
    fail(ErrorKind::io, "cannot fetch {}: {}", request.url,
         detail[0] ? detail.data() : curl_easy_strerror(result));
  }
  return transfer.response;
}

}  // namespace

Response head(const Request& request, const std::string& enough) {
  return perform(request, {enough, {}});
}

Response get(const Request& request, const std::function<void(std::string_view)>& receive) {
  return perform(request, {{}, receive});
}

std::string escape(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool stays =
        (byte < 128 && std::isalnum(byte)) || kept.find(letter) != std::string_view::npos;
    escaped += stays ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace weft::models::http
