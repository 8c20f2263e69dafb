#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "fail.h"

namespace weft::models::http {
namespace {

/// As libcurl reads the URL, in lower case. Empty if the URL is malformed.
std::string url_part(const std::string& url, CURLUPart part) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  char* found = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_GUESS_SCHEME) != CURLUE_OK ||
      curl_url_get(parsed.get(), part, &found, 0) != CURLUE_OK) {
    return "";
  }
  const std::unique_ptr<char, void (*)(void*)> owner(found, curl_free);
  std::string text = found;
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// The URL's host, as `no_proxy` would name it, if that is this machine. Otherwise empty.
std::string loopback_host(const std::string& url) {
  std::string host = url_part(url, CURLUPART_HOST);
  if (host == "[::1]") return "::1";
  const bool is_local_address = host.starts_with("127.") && std::ranges::count(host, '.') == 3 &&
                                host.find_first_not_of("0123456789.") == std::string::npos;
  if (host != "localhost" && !is_local_address) host.clear();
  return host;
}

/// The hosts that the environment has reached without a proxy, and `host`.
std::string no_proxy_with(const std::string& host) {
  for (const char* variable : {"no_proxy", "NO_PROXY"}) {
    if (const char* hosts = std::getenv(variable); hosts && *hosts)
      return std::string_view(hosts) == "*" ? "*" : host + ',' + hosts;
  }
  return host;
}

bool may_pass(CURLcode result, long status) {
  constexpr std::array network_errors = {CURLE_COULDNT_RESOLVE_PROXY,
                                         CURLE_COULDNT_RESOLVE_HOST,
                                         CURLE_COULDNT_CONNECT,
                                         CURLE_SSL_CONNECT_ERROR,
                                         CURLE_OPERATION_TIMEDOUT,
                                         CURLE_SEND_ERROR,
                                         CURLE_RECV_ERROR,
                                         CURLE_GOT_NOTHING,
                                         CURLE_WEIRD_SERVER_REPLY,
                                         CURLE_PARTIAL_FILE,
                                         CURLE_HTTP2,
                                         CURLE_HTTP2_STREAM};
  if (result != CURLE_OK) return std::ranges::count(network_errors, result) > 0;
  return status == 408 || status == 429 || (status >= 500 && status != 501);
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

/// Its `take` functions return whether to go on.
struct Transfer {
  Response response() const {
    Response so_far;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &so_far.status);
    for (const std::string& name : request->wanted_headers) {
      if (const auto value = last_header(handle, name)) so_far.headers[name] = *value;
    }
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
    so_far.retry_after = std::chrono::seconds(seconds);
    return so_far;
  }

  bool take_header(std::string_view line) {
    const bool ends_headers = line == "\r\n" || line == "\n";
    has_enough = ends_headers && !enough.empty() && last_header(handle, enough);
    return !has_enough;
  }

  bool take_body(std::string_view bytes) {
    if (!std::exchange(has_body, true)) {
      const Response start = response();
      has_enough =
          !receiver || (start.status != 200 && start.status != 206) || !receiver->start(start);
    }
    has_enough = has_enough || !receiver->take(bytes);
    return !has_enough;
  }

  const Request* request = nullptr;
  std::string enough;
  const Receiver* receiver = nullptr;  ///< Without it, the request is a HEAD.
  CURL* handle = nullptr;
  bool has_body = false;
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
  set(CURLOPT_NOBODY, transfer.receiver ? 0L : 1L);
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
  // With this libcurl asks for no compression, which would shift ranges, and undoes any that comes.
  set(CURLOPT_ACCEPT_ENCODING, "identity");
  if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!request.token.empty() && is_confidential(request.url)) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    // A proxy would carry the token off this machine.
    if (const std::string host = loopback_host(request.url); !host.empty())
      set(CURLOPT_NOPROXY, no_proxy_with(host).c_str());
  }
  // The Python clients and the curl program honour these, and the library does not.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const char* file = std::getenv(variable); file && *file) set(CURLOPT_CAINFO, file);
  }

  CURLcode result = curl_easy_perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (transfer.has_enough) result = CURLE_OK;
  Response response = transfer.response();
  if (result != CURLE_OK) response.error = detail[0] ? detail.data() : curl_easy_strerror(result);
  response.is_transient = may_pass(result, response.status);
  return response;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Response head(const Request& request, const std::string& enough) {
  return perform(request, {&request, enough});
}

Response get(const Request& request, const Receiver& receiver) {
  return perform(request, {&request, "", &receiver});
}

bool is_confidential(const std::string& url) {
  return url_part(url, CURLUPART_SCHEME) == "https" || !loopback_host(url).empty();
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
