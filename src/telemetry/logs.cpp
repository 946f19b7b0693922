#include "logs.hpp"

#include <fmt/format.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <utility>

#include "log_writer.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/telemetry/telemetry.hpp"
#include "quoting.hpp"

namespace loopcurb::telemetry {
namespace {

constexpr std::size_t kMaxFieldBytes = 256;

// Never destroyed: other threads may log during exit, and a stalled reader would block the join of its thread.
std::atomic<LogWriter*> log_writer = nullptr;
std::atomic<bool> json_logs = false;

bool is_bare_value(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > '"' && c <= '~' && c != '\\' && c != '='; });
}

/// A message and its fields, as `key=value` pairs or as a JSON object.
class LogLine {
 public:
  LogLine(spdlog::level::level_enum level, std::string_view message) {
    const spdlog::string_view_t level_name = spdlog::level::to_string_view(level);
    if (is_json_) append_raw(R"({"time":")");
    append_time();
    append_raw(is_json_ ? R"(","level":")" : " ");
    buffer_.append(level_name);
    append_raw(is_json_ ? R"(","message":)" : " ");
    message_start_ = buffer_.size();
    if (is_json_) {
      append_json_string(message);
    } else if (is_plain_ascii(message)) {
      append_raw(message);
    } else {
      append_raw(escape_control_characters(message));
    }
  }

  void add_text(std::string_view key, std::string_view value) {
    if (value.size() > kMaxFieldBytes) value = truncate_utf8(value, kMaxFieldBytes);
    if (is_json_) {
      append_key(key);
      append_json_string(value);
    } else if (!value.empty()) {
      append_key(key);
      if (is_bare_value(value)) {
        append_raw(value);
      } else {
        fmt::format_to(fmt::appender(buffer_), "{:?}", value);
      }
    }
  }

  void add_number(std::string_view key, std::string_view digits) {
    append_key(key);
    append_raw(digits);
  }

  void add_number(std::string_view key, std::int64_t value) {
    const fmt::format_int digits(value);
    add_number(key, {digits.data(), digits.size()});
  }

  std::string_view get_message() const { return {buffer_.data() + message_start_, buffer_.size() - message_start_}; }

  void write_to(LogWriter& writer) {
    append_raw(is_json_ ? "}\n" : "\n");
    writer.append_line({buffer_.data(), buffer_.size()});
  }

 private:
  void append_raw(std::string_view fragment) {
    const std::size_t size = buffer_.size();
    buffer_.resize(size + fragment.size());
    fragment.copy(buffer_.data() + size, fragment.size());
  }

  void append_key(std::string_view key) {
    buffer_.push_back(is_json_ ? ',' : ' ');
    if (is_json_) buffer_.push_back('"');
    append_raw(key);
    if (is_json_) buffer_.push_back('"');
    buffer_.push_back(is_json_ ? ':' : '=');
  }

  void append_json_string(std::string_view value) {
    if (!is_plain_ascii(value)) {
      append_raw(quote_json_string(value));
      return;
    }
    buffer_.push_back('"');
    append_raw(value);
    buffer_.push_back('"');
  }

  void append_time() {
    thread_local std::chrono::sys_seconds cached_second;
    thread_local std::array<char, 19> cached_text;
    const Time now = get_system_time();
    const auto second = std::chrono::floor<std::chrono::seconds>(now);
    if (std::exchange(cached_second, second) != second) format_time(now).copy(cached_text.data(), cached_text.size());
    append_raw({cached_text.data(), cached_text.size()});
    // Adding 1000 preserves the leading zeros.
    const fmt::format_int millis(1000 + (now - second).count() / 1000);
    buffer_.push_back('.');
    append_raw({millis.data() + 1, 3});
    buffer_.push_back('Z');
  }

  bool is_json_ = json_logs.load(std::memory_order_relaxed);
  fmt::memory_buffer buffer_;
  std::size_t message_start_ = 0;
};

class BatchSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& entry) override {
    LogLine(entry.level, {entry.payload.data(), entry.payload.size()}).write_to(*log_writer);
  }
  void flush_() override { flush_logs(); }
};

}  // namespace

void log_run(const RunSummary& run) {
  if (!spdlog::should_log(spdlog::level::info)) return;
  LogLine line(spdlog::level::info, "run ended");
  line.add_text("run", run.id);
  line.add_text("team", run.team);
  line.add_text("agent", run.agent);
  line.add_text("outcome", get_outcome_name(run.outcome));
  line.add_number("steps", run.steps);
  if (run.subagent_steps > 0) line.add_number("subagent_steps", run.subagent_steps);
  line.add_number("tool_calls", run.tool_calls);
  line.add_number("tokens", run.tokens);
  line.add_number("usd", format_usd(run.cost));
  line.add_text("last_tool", run.last_tool);
  if (LogWriter* const writer = log_writer) {
    line.write_to(*writer);
  } else {
    spdlog::info(line.get_message());
  }
}

std::int64_t get_dropped_log_line_count() {
  const LogWriter* const writer = log_writer;
  return writer == nullptr ? 0 : writer->get_dropped_count();
}

void configure_logs(bool json, std::string_view level) {
  // Installed only once, since replacing spdlog's default logger races with its use.
  static std::once_flag installed;
  std::call_once(installed, [] {
    log_writer = new LogWriter(STDERR_FILENO);
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("loopcurb", std::make_shared<BatchSink>()));
    std::atexit(flush_logs);
  });
  json_logs = json;
  spdlog::set_level(spdlog::level::from_str(std::string(level)));
}

void flush_logs() {
  if (LogWriter* const writer = log_writer) writer->flush(std::chrono::seconds(2));
}

}  // namespace loopcurb::telemetry
