#include "loopcurb/core/time.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace loopcurb {
namespace {

std::optional<Duration> parse_duration_unit(std::string_view name) {
  using namespace std::chrono_literals;
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, Duration>>({{"ms", 1ms},
                                                                                {"s", 1s},
                                                                                {"sec", 1s},
                                                                                {"second", 1s},
                                                                                {"m", 1min},
                                                                                {"min", 1min},
                                                                                {"minute", 1min},
                                                                                {"h", 1h},
                                                                                {"hr", 1h},
                                                                                {"hour", 1h},
                                                                                {"d", 24h},
                                                                                {"day", 24h},
                                                                                {"w", 168h},
                                                                                {"week", 168h}});
  if (name.size() > 2 && name.ends_with('s')) name.remove_suffix(1);
  for (const auto& [spelling, unit] : kUnits) {
    if (spelling == name) return unit;
  }
  return std::nullopt;
}

}  // namespace

std::string format_time(Time time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

std::optional<Duration> parse_duration(std::string_view text) {
  const auto consume_span = [&text](std::string_view characters) {
    const std::string_view span = text.substr(0, text.find_first_not_of(characters));
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ', span.size())));
    return span;
  };
  if (text.empty()) return std::nullopt;
  std::chrono::duration<double, Duration::period> total{};
  while (!text.empty()) {
    const std::string_view digits = consume_span("0123456789.");
    const std::optional<Duration> unit = parse_duration_unit(consume_span("abcdefghijklmnopqrstuvwxyz"));
    double count = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
    if (!unit || error != std::errc{} || end != digits.end()) return std::nullopt;
    total += count * *unit;
  }
  if (total > std::chrono::years(100)) return std::nullopt;
  return std::chrono::round<Duration>(total);
}

}  // namespace loopcurb
