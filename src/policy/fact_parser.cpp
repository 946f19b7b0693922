#include <fmt/format.h>

#include <array>

#include "fact_probes.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/core/timestamp.hpp"
#include "loopcurb/policy/session_state.hpp"
#include "strict_json.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxFacts = 256;
constexpr std::size_t kMaxFactNameBytes = 128;
constexpr Duration kMaxTtl = std::chrono::days(366);

/// The extra keys of a GET response are accepted and ignored, so that a client can edit the response and PUT it.
constexpr auto kStateKeys = std::to_array<std::string_view>({"facts", "session", "version", "updated_at", "changes"});
constexpr auto kFactKeys = std::to_array<std::string_view>(
    {"value", "type", "source", "probe", "ttl", "expires_at", "version", "created_at", "updated_at"});

Result<> check_known_keys(const nlohmann::json& object, std::span<const std::string_view> known_keys) {
  if (!object.is_object()) return std::unexpected("must be a JSON object");
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::find(known_keys, key) == known_keys.end()) {
      return std::unexpected(fmt::format("has the unknown key \"{}\"", truncate_utf8(key, 64)));
    }
  }
  return {};
}

std::string get_string_member(const nlohmann::json& entry, const char* key) {
  const auto found = entry.find(key);
  return found != entry.end() && found->is_string() ? found->get<std::string>() : std::string();
}

Result<> check_fact_schema(const nlohmann::json& entry) {
  if (auto keys = check_known_keys(entry, kFactKeys); !keys) return keys;
  for (const char* key : {"type", "source", "probe", "ttl", "expires_at"}) {
    if (entry.contains(key) && !entry[key].is_string() && !entry[key].is_null()) {
      return std::unexpected(fmt::format("requires a string for \"{}\"", key));
    }
  }
  if (!entry.contains("value") || entry["value"].is_null()) return std::unexpected("requires a non-null \"value\"");
  const std::string_view actual = entry["value"].type_name();
  if (const std::string declared = get_string_member(entry, "type"); !declared.empty() && declared != actual) {
    return std::unexpected(
        fmt::format("is declared as {}, but its value is of type {}", truncate_utf8(declared, 16), actual));
  }
  return {};
}

Result<Time> parse_expiry(const nlohmann::json& entry, Time now) {
  Time expires_at{};
  if (const std::string ttl = get_string_member(entry, "ttl"); !ttl.empty()) {
    const auto lifetime = parse_duration(ttl);
    if (!lifetime || *lifetime == Duration::zero())
      return std::unexpected("has an invalid \"ttl\": expected a positive duration such as 90s, 1h or 7d");
    expires_at = now + *lifetime;
  } else if (const std::string time = get_string_member(entry, "expires_at"); !time.empty()) {
    const auto timestamp = parse_timestamp(time);
    if (!timestamp) {
      return std::unexpected("has an invalid \"expires_at\": expected a timestamp such as 2027-01-02T17:00:00Z");
    }
    expires_at = std::clamp(*timestamp, std::chrono::sys_seconds(std::chrono::seconds(1)),
                            std::chrono::ceil<std::chrono::seconds>(now + 2 * kMaxTtl));
  }
  if (expires_at > now + kMaxTtl) return std::unexpected("expires in more than a year");
  return expires_at;
}

Result<Fact> parse_fact(const std::string& name, const nlohmann::json& entry, Time now) {
  if (const auto schema = check_fact_schema(entry); !schema) return std::unexpected(schema.error());
  const auto expires_at = parse_expiry(entry, now);
  if (!expires_at) return std::unexpected(expires_at.error());
  Fact fact{.name = name,
            .value = entry["value"].dump(),
            .source = get_string_member(entry, "source"),
            .probe = get_string_member(entry, "probe"),
            .version = 1,
            .created_at = now,
            .updated_at = now,
            .expires_at = *expires_at};
  if (name.empty() || std::max(name.size(), fact.source.size()) > kMaxFactNameBytes) {
    return std::unexpected(fmt::format("requires a non-empty name, and a name and \"source\" of at most {} bytes each",
                                       kMaxFactNameBytes));
  }
  if (const auto probe = check_probe(entry["value"], fact.probe); !probe) return std::unexpected(probe.error());
  return fact;
}

}  // namespace

Result<std::vector<Fact>> parse_facts(std::string_view json, Time now) {
  const auto make_error = [](std::string_view message) {
    return std::unexpected(fmt::format("The state {}.", message));
  };
  const auto document = parse_strict_json(json);
  if (!document) return make_error(document.error());
  const nlohmann::json& state = document->value;
  if (const auto keys = check_known_keys(state, kStateKeys); !keys) return make_error(keys.error());
  if (!state.contains("facts") || !state["facts"].is_object()) return make_error("requires an object named \"facts\"");
  if (state["facts"].size() > kMaxFacts)
    return make_error(fmt::format("has {} facts; the maximum is {}", state["facts"].size(), kMaxFacts));
  if (!document->exact) return make_error("has a number that a double cannot represent exactly; send it as a string");

  std::vector<Fact> facts;
  for (const auto& [name, entry] : state["facts"].items()) {
    auto fact = parse_fact(name, entry, now);
    if (!fact)
      return std::unexpected(fmt::format("The fact \"{}\" {}.", truncate_utf8(name, kMaxFactNameBytes), fact.error()));
    facts.push_back(std::move(*fact));
  }
  return facts;
}

}  // namespace loopcurb::policy
