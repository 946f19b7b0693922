#pragma once

#include <string>
#include <string_view>

namespace loopcurb {

/// The end of a complete HTTP body with `Transfer-Encoding: chunked`.
inline constexpr std::string_view kFinalChunk = "\r\n0\r\n\r\n";

/// A TCP client that sends and receives raw bytes.
class RawClient {
 public:
  explicit RawClient(const std::string& url);
  ~RawClient() { close(); }
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;

  void write(std::string_view bytes) const;
  void post(const std::string& target, const std::string& body, const std::string& extra_headers = {}) const;
  /// Returns false if the connection closes before `received` contains `text`. A read that times out after 60 s also
  /// fails the test.
  bool read_until(std::string_view text);
  void close();

  std::string received;

 private:
  int socket_;
};

}  // namespace loopcurb
