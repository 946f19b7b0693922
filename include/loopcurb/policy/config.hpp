#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loopcurb/core/budget.hpp"
#include "loopcurb/core/money.hpp"
#include "loopcurb/core/provider_profile.hpp"
#include "loopcurb/policy/calendar.hpp"
#include "loopcurb/policy/prices.hpp"
#include "loopcurb/policy/tool_rules.hpp"

/// The loaded config: validated, with inheritance applied. The member initialisers are the defaults.
namespace loopcurb::policy {

template <class T>
using NameMap = std::map<std::string, T, std::less<>>;

enum class Mode : std::uint8_t { enforce, observe };
enum class LimitAction : std::uint8_t { wrap_up, message, error };
enum class LoopAction : std::uint8_t { report, stop };
enum class LostStateAction : std::uint8_t { report, restore, error };

struct RunLimits {
  struct Subagents {
    std::int64_t max_steps = 15;
    std::int64_t max_count = 20;
    std::int64_t max_depth = 3;
  };
  struct Loops {
    std::int64_t repeats = 5;  // 2 to 20
    LoopAction action = LoopAction::report;
  };

  std::int64_t max_steps = 25;
  std::optional<std::int64_t> max_tokens{};
  std::optional<NanoUsd> max_usd{};
  std::optional<Duration> max_duration{};
  std::optional<std::int64_t> max_concurrent{};
  /// A run that makes no call for this long is abandoned, and releases its `max_concurrent` slot.
  Duration idle_timeout = std::chrono::minutes(10);
  LimitAction at_limit = LimitAction::wrap_up;
  std::string closing_message = "This run reached its limit, so the work may be unfinished.";
  Subagents subagents{};
  Loops loops{};
};

struct CallLimits {
  std::optional<std::int64_t> max_output_tokens{};
  std::optional<std::vector<std::string>> models{};
  Duration max_wait = std::chrono::seconds(30);
};

struct ContextPolicy {
  std::optional<std::int64_t> max_tool_result_bytes{};
  LostStateAction on_lost_state = LostStateAction::report;
};

/// The settings that are valid under `defaults`, a team or an agent.
struct Policy {
  Mode mode = Mode::enforce;
  RunLimits run{};
  CallLimits call{};
  bool cache_hints = true;  // `cache: auto`
  ToolPolicy tools{};
  ContextPolicy context{};
};

struct RateLimits {
  std::optional<std::int64_t> requests_per_minute{};
  std::optional<std::int64_t> tokens_per_minute{};
  std::optional<std::int64_t> concurrent_calls{};
};

/// The settings of a team or an agent.
struct Scope {
  Policy policy{};
  std::vector<Budget> budgets{};  // unique by unit, period and `each`
  RateLimits rate{};
};

struct Team : Scope {
  NameMap<Scope> agents{};
};

struct KeyOwner {
  std::string team{};
  std::string agent{};  // empty for a team's key
};

struct Upstream {
  std::string name{};
  std::string url{};
  std::string provider{};     // configured, or detected from the URL or name; empty if unknown
  ProviderProfile profile{};  // the provider's built-in profile with the config's overrides
  std::string api_key{};
  std::string ca_file{};
  RateLimits rate{};
  Duration connect_timeout = std::chrono::seconds(10);
  Duration idle_timeout = std::chrono::minutes(15);
  Duration total_timeout = std::chrono::hours(6);
  std::int64_t retries = 2;
  std::string fallback{};
  std::vector<std::string> allow_unmetered{};
};

struct Listener {
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;
  std::string cert_file{};  // `tls: {cert_file, key_file}`
  std::string key_file{};
};

struct Config {
  struct Admin {
    Listener listen{.port = 8641};
    std::string token{};
  };
  struct Store {
    std::string url{};
    std::string ca_file{};
    bool allow_on_outage = false;
  };
  struct Alerts {
    std::string webhook{};
    std::vector<double> budget_thresholds{0.8, 1.0};
  };

  Listener listen{.port = 8640};
  Admin admin{};
  std::int64_t threads = 1;
  Calendar calendar{};
  Store store{};
  Duration retention = std::chrono::days(90);  // `ledger.retention`
  Duration drain_timeout = std::chrono::minutes(10);
  std::size_t max_body_bytes = std::size_t{64} << 20U;
  /// Patterns for the browser origins that may call the proxy without a team key.
  std::vector<std::string> allowed_origins{};
  bool json_logs = false;          // `log.format: text | json`
  std::string log_level = "info";  // `log.level`

  NameMap<Upstream> upstreams{};
  std::shared_ptr<const PriceResolver> prices{};
  Policy defaults{};
  std::optional<NameMap<Team>> teams{};
  NameMap<KeyOwner> keys{};  // indexed by the key's SHA-256, in lower-case hex
  Alerts alerts{};
};

}  // namespace loopcurb::policy
