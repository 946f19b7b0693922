#pragma once

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/child_process.hpp"
#include "support/reserved_port.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb {

/// A redis-server process on loopback. It is killed on destruction, or when the thread that started it exits.
class RedisServer {
 public:
  /// `options` are additional command-line arguments, such as {"--requirepass", "secret"}.
  explicit RedisServer(std::vector<std::string> options = {}) : options_(std::move(options)) { start(); }

  std::uint16_t get_port() const { return port_.get_number(); }
  std::string get_url() const { return "redis://127.0.0.1:" + std::to_string(get_port()); }

  /// Starts the server with the data of the last `save`, or with none.
  void start() {
    const std::string port = std::to_string(get_port());
    std::vector<std::string> command_line{"redis-server", "--bind", "127.0.0.1", "--port", port};
    command_line.insert(command_line.end(), {"--save", "", "--dir", directory_.get_path()});
    command_line.append_range(options_);
    process_.emplace(std::move(command_line));
    const auto is_ready = [this] {
      const std::string response = send_command("PING");
      return !response.empty() && !response.starts_with("-LOADING");
    };
    if (!wait_until([&] { return process_->has_exited() || is_ready(); }) || process_->has_exited()) {
      throw std::runtime_error("redis-server did not start; is it installed?\n" + process_->read_output());
    }
  }

  /// Kills the server, without saving.
  void stop() { process_.reset(); }

  void restart() {
    stop();
    start();
  }

  /// Stops the process with SIGSTOP: the kernel still accepts connections, but nothing responds.
  void suspend() const {
    process_->send_signal(SIGSTOP);
    ::waitpid(process_->get_pid(), nullptr, WUNTRACED);
  }

  void resume() const { process_->send_signal(SIGCONT); }
  void flush() const { send_command("FLUSHALL"); }
  void save() const { send_command("SAVE"); }

  /// Sends the inline command `line`. Returns the first bytes of the raw response, or an empty string on failure.
  std::string send_command(const std::string& line) const {
    const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const sockaddr_in address = make_loopback_address(get_port());
    const std::string request = line + "\r\n";
    std::array<char, 16384> response{};
    ssize_t size = 0;
    if (::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
        ::send(socket, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
      size = ::recv(socket, response.data(), response.size(), 0);
    }
    ::close(socket);
    return {response.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
  }

 private:
  std::vector<std::string> options_;
  TempDirectory directory_;
  ReservedPort port_;
  std::optional<ChildProcess> process_;
};

}  // namespace loopcurb
