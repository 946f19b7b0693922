#include "request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/url/parse.hpp>
#include <nlohmann/json.hpp>
#include <ranges>

#include "loopcurb/core/text.hpp"
#include "loopcurb/core/timestamp.hpp"
#include "routes.hpp"

namespace loopcurb::admin {
namespace {

constexpr std::int64_t kMaxPageSize = 10'000;

/// Returns the segment of `url` that matches the `*` in `pattern` (empty if there is no `*`), or nullopt on a mismatch.
std::optional<std::string> match_path(std::string_view pattern, const boost::urls::url_view& url) {
  std::string id;
  auto segment = url.segments().begin();
  for (const auto pattern_segment : std::views::split(pattern.substr(1), '/')) {
    if (segment == url.segments().end()) return std::nullopt;
    const std::string path_segment = *segment++;
    if (std::string_view(pattern_segment) == "*" && !path_segment.empty())
      id = path_segment;
    else if (std::string_view(pattern_segment) != path_segment)
      return std::nullopt;
  }
  return segment == url.segments().end() ? std::optional(id) : std::nullopt;
}

ApiResult<ApiRequest> find_route(std::string_view method, const boost::urls::url_view& url) {
  for (const Route& route : get_routes()) {
    auto id = match_path(route.path, url);
    if (!id) continue;
    if (route.method == method) return ApiRequest{.route = &route, .id = std::move(*id)};
    return std::unexpected(ApiError{
        405, "method_not_allowed",
        fmt::format("Method {} is not allowed for {}; expected {}.", quote_value(method), route.path, route.method)});
  }
  return make_not_found_error(fmt::format("Unknown API path {}.", quote_value(url.path())));
}

ApiResult<void> add_parameter(ApiRequest& request, const std::string& name, std::string value) {
  const std::string_view allowed_names = request.route->parameters;
  const auto matches_name = [&](const auto& allowed_name) { return std::string_view(allowed_name) == name; };
  if (!std::ranges::any_of(std::views::split(allowed_names, std::string_view(", ")), matches_name)) {
    return make_bad_request_error(fmt::format("Unknown parameter {}. Allowed parameters: {}.", quote_value(name),
                                              allowed_names.empty() ? "none" : allowed_names));
  }
  if (!request.parameters.emplace(name, std::move(value)).second) {
    return make_bad_request_error(fmt::format("Duplicate parameter {}.", quote_value(name)));
  }
  return {};
}

ApiResult<void> read_parameters(ApiRequest& request, const boost::urls::url_view& url, std::string_view body) {
  for (const auto& parameter : url.params()) {
    if (parameter.key.empty()) continue;
    if (auto result = add_parameter(request, parameter.key, parameter.value); !result) return result;
  }
  if (body.empty()) return {};
  const auto members = nlohmann::json::parse(body, nullptr, false);
  if (!members.is_object()) return make_bad_request_error("The request body must be empty or a JSON object.");
  for (const auto& [name, value] : members.items()) {
    if (!value.is_string()) {
      return make_bad_request_error(
          fmt::format("Parameter {} has JSON type {}; expected a string.", quote_value(name), value.type_name()));
    }
    if (auto result = add_parameter(request, name, value.get<std::string>()); !result) return result;
  }
  return {};
}

std::optional<Time> parse_time_parameter(const std::string& text, const policy::Calendar& calendar, Time now) {
  if (const auto age = parse_duration(text)) return std::max(now - *age, Time{});
  if (const auto period = parse_enum<Period>(text == "today" ? "day" : text))
    return calendar.get_period(*period, now).begin;

  constexpr Time kMaxTime = std::chrono::sys_days(std::chrono::year(9999) / 12 / 31);
  if (const auto timestamp = parse_timestamp(text)) return std::clamp<Time>(*timestamp, {}, kMaxTime);
  if (const auto date = parse_date(text)) return std::clamp(calendar.get_day_start(*date), Time{}, kMaxTime);
  return std::nullopt;
}

ApiResult<void> read_filter(ApiRequest& request, const policy::Calendar& calendar) {
  store::LedgerFilter& filter = request.filter;
  filter = {.team = request.get_parameter("team"),
            .agent = request.get_parameter("agent"),
            .user = request.get_parameter("user"),
            .session = request.get_parameter("session"),
            .run = request.get_parameter("run"),
            .model = request.get_parameter("model"),
            .tool = request.get_parameter("tool"),
            .outcome = request.get_parameter("outcome"),
            .cursor = request.get_parameter("cursor")};

  for (const auto& [name, bound] : {std::pair("since", &filter.since), std::pair("until", &filter.until)}) {
    const std::string text = request.get_parameter(name);
    if (text.empty()) continue;
    *bound = parse_time_parameter(text, calendar, request.now);
    if (!*bound) {
      return make_parameter_error(
          name, text, "an age such as 7d, a date, a time such as 2027-01-02T17:00:00Z, or today, week or month");
    }
  }
  if (filter.since && filter.until && *filter.until <= *filter.since) {
    return make_parameter_error("until", request.get_parameter("until"),
                                fmt::format("a time after since ({})", format_time(*filter.since)));
  }

  if (const std::string text = request.get_parameter("limit"); !text.empty()) {
    const std::int64_t limit = parse_integer(text).value_or(0);
    if (limit < 1) return make_parameter_error("limit", text, "an integer of at least 1");
    filter.limit = static_cast<std::size_t>(std::min(limit, kMaxPageSize));
  }
  return {};
}

}  // namespace

std::string quote_value(std::string_view value) {
  constexpr std::size_t kMaxQuotedBytes = 128;
  return fmt::format("\"{}\"", truncate_utf8(value, kMaxQuotedBytes));
}

std::unexpected<ApiError> make_parameter_error(std::string_view name, std::string_view value,
                                               std::string_view expectation) {
  const std::string actual = value.empty() ? "missing" : quote_value(value);
  return make_bad_request_error(fmt::format("Parameter \"{}\" is {}; expected {}.", name, actual, expectation));
}

ApiResult<ApiRequest> parse_request(std::string_view method, std::string_view target, std::string_view body,
                                    const policy::Calendar& calendar, Time now) {
  const auto url = boost::urls::parse_origin_form(target);
  if (!url) return make_bad_request_error("The request path or query is not validly percent-encoded.");
  auto request = find_route(method, *url);
  if (!request) return request;
  request->now = now;
  if (const auto result = read_parameters(*request, *url, body); !result) return std::unexpected(result.error());
  if (const auto result = read_filter(*request, calendar); !result) return std::unexpected(result.error());
  return request;
}

}  // namespace loopcurb::admin
