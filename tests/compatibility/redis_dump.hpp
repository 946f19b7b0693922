#pragma once

#include <format>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "fixture_files.hpp"
#include "support/redis_server.hpp"

namespace loopcurb::compatibility {

/// The contents of `redis.txt`.
struct RedisDump {
  struct Entry {
    std::string comment{};                // the record kind, and what replaying the scenario reproduces
    std::vector<std::string> commands{};  // inline commands that create the key

    std::string get_key() const {
      const std::string& command = commands.at(0);
      const std::size_t begin = command.find(' ') + 1;
      return command.substr(begin, command.find(' ', begin) - begin);
    }

    /// For a key of type string: its value, quoted as an argument of an inline command.
    std::string get_quoted_value() const { return commands.at(0).substr(commands.at(0).find('"')); }
  };

  std::string server_time_ms{};
  std::vector<Entry> entries{};
};

inline RedisDump read_redis_dump() {
  std::istringstream lines(read_text_file(get_fixture_path("redis.txt")));
  std::string line;
  std::getline(lines, line);
  RedisDump dump{.server_time_ms = line.substr(line.rfind(' ') + 1)};
  while (std::getline(lines, line)) {
    if (line.starts_with('#')) {
      dump.entries.push_back({.comment = line});
    } else {
      dump.entries.back().commands.push_back(line);
    }
  }
  return dump;
}

inline void run_redis_command(const RedisServer& redis, const std::string& command) {
  const std::string response = redis.send_command(command);
  if (response.empty() || response.starts_with('-')) throw std::runtime_error(command + " failed: " + response);
}

/// A bucket refills by the Redis server's clock, so its timestamp is advanced by the age of the dump.
inline void load_redis_dump(const RedisServer& redis) {
  constexpr std::string_view kShiftBucketTime =
      "local deficit, timestamp = struct.unpack('<dd', redis.call('GET', KEYS[1])) "
      "local age = redis.call('TIME')[1] * 1000 - ARGV[1] "
      "return redis.call('SETRANGE', KEYS[1], 0, struct.pack('<dd', deficit, timestamp + age))";
  const RedisDump dump = read_redis_dump();
  for (const RedisDump::Entry& entry : dump.entries) {
    for (const std::string& command : entry.commands) run_redis_command(redis, command);
    if (const std::string key = entry.get_key(); key.starts_with("loopcurb:bucket:")) {
      run_redis_command(redis, std::format(R"(EVAL "{}" 1 {} {})", kShiftBucketTime, key, dump.server_time_ms));
    }
  }
}

}  // namespace loopcurb::compatibility
