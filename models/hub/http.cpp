#include "hub/http.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>

#include "fail.h"

namespace weft::models::http {
namespace {

long status_of(CURL* handle) {
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

/// A header's last value in the answers so far, of which there is one more for each redirect.
std::optional<std::string> last_header(CURL* handle, const std::string& name) {
  std::optional<std::string> value;
  for (int answer = 0;; ++answer) {
    curl_header* found = nullptr;
    const auto look_up = [&](std::size_t index) {
      return curl_easy_header(handle, name.c_str(), index, CURLH_HEADER, answer, &found);
    };
    const CURLHcode code = look_up(0);
    if (code != CURLHE_OK && code != CURLHE_MISSING) return value;
    if (name == "content-length") value.reset();  // A redirect's is that of its own body.
    if (code == CURLHE_OK && look_up(found->amount - 1) == CURLHE_OK && *found->value != '\0') {
      value = found->value;
    }
  }
}

/// Its functions return whether to go on.
struct Transfer {
  bool take_header(std::string_view line) {
    const bool ends_headers = line == "\r\n" || line == "\n";
    has_enough = ends_headers && !enough.empty() && last_header(handle, enough);
    return !has_enough;
  }

  bool take_body(std::string_view bytes) {
    has_enough = status_of(handle) != 200;
    if (!has_enough) receive(bytes);
    return !has_enough;
  }

  std::string enough;
  std::function<void(std::string_view)> receive;  ///< Without it, the request is a HEAD.
  CURL* handle = nullptr;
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
  transfer.handle = handle.get();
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
  Response response = {status_of(handle.get()), {}};
  for (const std::string& name : request.wanted_headers) {
    if (const auto value = last_header(handle.get(), name)) response.headers[name] = *value;
  }
  return response;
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
