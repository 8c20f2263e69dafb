#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace weft::test {

/// A server on the loopback address, which answers one request at a time.
class MockServer {
 public:
  struct Request {
    std::string method;
    std::string path;
    std::string whole;
  };
  struct Answer {
    int status;
    std::string headers = {};
    std::string body = {};
    std::size_t missing_bytes = 0;  ///< It promises these too, and then hangs up.
  };

  explicit MockServer(std::function<Answer(const Request&)> answer) : answer_(std::move(answer)) {
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto* general = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, general, size) != 0 || listen(socket_, 16) != 0 ||
        getsockname(socket_, general, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client))
        serve(client);
    });
  }
  ~MockServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& url() const { return url_; }
  /// Those since the last call.
  std::vector<Request> take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void serve(int client) {
    Request request;
    for (std::array<char, 4096> block = {}; !request.whole.ends_with("\r\n\r\n");) {
      const ssize_t count = recv(client, block.data(), block.size(), 0);
      if (count <= 0) return;
      request.whole.append(block.data(), count);
    }
    std::istringstream(request.whole) >> request.method >> request.path;
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    const auto [status, headers, body, missing_bytes] = answer_(request);
    const std::string text =
        "HTTP/1.1 " + std::to_string(status) +
        " Mock\r\nConnection: close\r\nContent-Length: " + std::to_string(body.size()) + "\r\n" +
        headers + "\r\n" +
        (request.method == "HEAD" ? "" : body.substr(0, body.size() - missing_bytes));
    send(client, text.data(), text.size(), MSG_NOSIGNAL);
  }

  std::function<Answer(const Request&)> answer_;
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace weft::test
