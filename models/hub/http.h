#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models::http {

struct Request {
  std::string url;
  std::string token;          ///< It goes to the URL's own host alone.
  long patience_seconds = 0;  ///< For a connection, and for a transfer that stalls.
  std::vector<std::string> wanted_headers = {};  ///< Their names, in lower case.
};

struct Response {
  long status = 0;
  /// The wanted ones that came. Those of redirects, apart from content-length, stay unless a later
  /// answer has them too.
  std::map<std::string, std::string> headers;
};

// Both follow redirects, and throw if no whole answer comes.

/// It stops at an answer that has the header `enough`.
Response head(const Request& request, const std::string& enough);
/// Only the body of a success goes to `receive`.
Response get(const Request& request, const std::function<void(std::string_view)>& receive);

/// Percent-encodes all but letters, digits and `kept`.
std::string escape(std::string_view text, std::string_view kept);

}  // namespace weft::models::http
