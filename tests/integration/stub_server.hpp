#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "loopcurb/net/server.hpp"

namespace loopcurb {

/// A server that returns a fixed response, for responses that the simulated provider cannot produce.
class StubServer {
 public:
  struct Request {
    std::string method{};
    std::string target{};
    Headers headers{};
    std::string body{};
  };

  struct Response {
    int status = 200;
    Headers headers{{"Content-Type", "application/json"}};
    std::vector<std::string> chunks{};  // each chunk after the first waits for `release_chunk`
    bool disconnect = false;
  };

  StubServer();

  std::string get_url() const { return "http://127.0.0.1:" + std::to_string(server_->get_port()); }
  void set_response(Response response);
  void set_json_response(std::string body) { set_response({.chunks = {std::move(body)}}); }
  void set_stream_response(std::vector<std::string> chunks, bool disconnect = false) {
    set_response({200, {{"Content-Type", "text/event-stream"}}, std::move(chunks), disconnect});
  }
  void release_chunk() { ++released_count_; }
  Request get_last_request();
  int get_request_count() const { return request_count_; }
  int get_disconnect_count() const { return disconnect_count_; }

 private:
  net::Task<> serve_exchange(net::Exchange& exchange);

  std::mutex mutex_;
  Response response_;
  Request last_request_;
  std::atomic<int> request_count_ = 0;
  std::atomic<int> released_count_ = 0;
  std::atomic<int> disconnect_count_ = 0;
  net::EventLoop loop_;
  std::unique_ptr<net::Server> server_;
};

// Events of a Chat Completions stream.
inline const std::string kTextDeltaEvent = R"(data: {"choices":[{"index":0,"delta":{"content":"word"}}]})"
                                           "\n\n";
inline const std::string kFinishEvent = R"(data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]})"
                                        "\n\n";
inline const std::string kUsageEvent = R"(data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2}})"
                                       "\n\n";
inline const std::string kDoneEvent = "data: [DONE]\n\n";

}  // namespace loopcurb
