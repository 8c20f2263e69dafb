#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models::http {

struct Request {
  std::string url;
  /// It is sent only if the URL `is_confidential`, and follows no redirect to another scheme, host
  /// or port.
  std::string token;
  long patience_seconds = 0;  ///< For a connection, and for a transfer that stalls.
  std::vector<std::string> wanted_headers = {};  ///< Their names, in lower case.
  std::int64_t first_byte = 0;                   ///< Above 0, it asks for the rest from there.
};

struct Response {
  /// Empty if it did not come.
  std::string header(const std::string& name) const;

  long status = 0;
  /// The wanted ones that came. Those of redirects, apart from content-length, stay unless a later
  /// answer has them too.
  std::map<std::string, std::string> headers = {};
  std::string error = {};     ///< Why no whole answer came, if none did.
  bool is_transient = false;  ///< The error or the status may be gone at the next try.
  std::chrono::seconds retry_after = {};
};

/// Takes the body of a success. Each function returns whether to go on.
struct Receiver {
  std::function<bool(const Response&)> start;  ///< Called before the first bytes.
  std::function<bool(std::string_view)> take;
};

// Both follow redirects.

/// It stops at an answer that has the header `enough`.
Response head(const Request& request, const std::string& enough);
Response get(const Request& request, const Receiver& receiver);

/// Whether a request to it is encrypted or stays on this machine.
bool is_confidential(const std::string& url);

/// Percent-encodes all but letters, digits and `kept`.
std::string escape(std::string_view text, std::string_view kept);

}  // namespace weft::models::http
