#include "claims.hpp"

#include <fmt/format.h>

#include "budget_keys.hpp"

namespace loopcurb::policy {
namespace {

using Measure = Limit::Measure;
using Owner = Limit::Owner;

void add_limit(Hold& hold, const Limit& limit, const QuotaClaim& claim) {
  hold.limits.push_back(limit);
  hold.claims.push_back(claim);
}

void add_budgets(const AdmissionRequest& request, const Scope* scope, Owner owner, Time now, Hold& hold) {
  if (scope == nullptr) return;
  const Caller& caller = request.caller;
  for (const Budget& budget : scope->budgets) {
    const Interval period = request.config->calendar.get_period(budget.per, now);
    add_limit(hold, {budget.unit == Unit::usd ? Measure::cost : Measure::tokens, owner, &budget, period.end},
              make_budget_claim(caller.team, owner == Owner::agent ? std::string_view(caller.agent) : "", caller.user,
                                budget, period, 0));
  }
}

void add_run_limits(const AdmissionRequest& request, const ResolvedRun* resolved, Time now, Hold& hold) {
  const RunLimits& limits = request.get_policy().run;
  const auto add_claim = [&](Measure measure, std::int64_t limit, std::int64_t spent) {
    // A call outside any run gets a counter of its own.
    const Key run_key = resolved != nullptr ? resolved->key : Key{request.replica_id, request.id};
    add_limit(hold, {measure, Owner::run},
              {.key = {combine_fingerprints(run_key.scope, static_cast<Fingerprint>(measure)), run_key.name},
               .limit = limit,
               .expires_at = now,
               .min_spent = spent});
  };
  if (limits.max_usd) add_claim(Measure::cost, *limits.max_usd, resolved != nullptr ? resolved->run.summary.cost : 0);
  if (limits.max_tokens)
    add_claim(Measure::tokens, *limits.max_tokens, resolved != nullptr ? resolved->run.summary.tokens : 0);
}

void add_rate_limits(const RateLimits& rate, Owner owner, std::string_view team, std::string_view name, Time now,
                     Hold& hold) {
  if (!rate.requests_per_minute && !rate.tokens_per_minute && !rate.concurrent_calls) return;
  const Key base_key = make_key("rate", team, name);
  const auto add_claim = [&](Measure measure, std::optional<std::int64_t> limit) {
    if (!limit) return;
    add_limit(hold, {measure, owner},
              {.kind = measure == Measure::slots ? QuotaClaim::Kind::counter : QuotaClaim::Kind::bucket,
               .key = {combine_fingerprints(base_key.scope, static_cast<Fingerprint>(measure)), base_key.name},
               .limit = *limit,
               .expires_at = now + std::chrono::minutes(2)});
  };
  add_claim(Measure::requests, rate.requests_per_minute);
  add_claim(Measure::rate_tokens, rate.tokens_per_minute);
  add_claim(Measure::slots, rate.concurrent_calls);
}

std::string format_amount(const Limit& limit, std::int64_t amount) {
  return limit.measure == Measure::cost ? format_usd(amount) : std::to_string(amount);
}

std::string format_owner(const AdmissionRequest& request, const Limit& limit) {
  if (limit.owner == Owner::upstream) return fmt::format("upstream \"{}\"", request.upstream->name);
  return format_scope_name(request.caller.team, limit.owner == Owner::team ? "" : request.caller.agent);
}

std::string format_config_path(const AdmissionRequest& request, const Limit& limit) {
  if (limit.owner == Owner::upstream) return "upstreams." + request.upstream->name;
  return fmt::format("teams.{}{}", request.caller.team,
                     limit.owner == Owner::agent ? ".agents." + request.caller.agent : "");
}

/// Returns a description such as `the daily dollar budget of team "support"`, and the limit's config key.
std::pair<std::string, std::string> describe_spend_limit(const AdmissionRequest& request, const Limit& limit) {
  const std::string_view unit = limit.measure == Measure::cost ? "dollar" : "token";
  if (limit.owner == Owner::run) {
    return {fmt::format("the {} limit for one run of {}", unit, format_owner(request, limit)),
            limit.measure == Measure::cost ? "run.max_usd" : "run.max_tokens"};
  }
  const Budget& budget = *limit.budget;
  return {fmt::format("the {} {} budget {}of {}",
                      budget.per == Period::day ? "daily" : fmt::format("{}ly", get_enum_name(budget.per)), unit,
                      budget.each_user ? "for each user " : "", format_owner(request, limit)),
          format_config_path(request, limit) + ".budgets"};
}

Refusal add_refusal_amounts(Refusal refusal, const Limit& limit, const QuotaClaim& claim, std::int64_t used) {
  refusal.limit = format_amount(limit, claim.limit);
  refusal.used = format_amount(limit, used);
  if (limit.budget != nullptr) refusal.resets_at = limit.resets_at;
  return refusal;
}

}  // namespace

void collect_limits(const AdmissionRequest& request, const ResolvedRun* resolved, Time now, Hold& hold) {
  constexpr std::size_t kTypicalLimitCount = 8;
  const Caller& caller = request.caller;
  hold.limits.reserve(kTypicalLimitCount);
  hold.claims.reserve(kTypicalLimitCount);
  if (request.model) {
    add_run_limits(request, resolved, now, hold);
    add_budgets(request, caller.agent_scope, Owner::agent, now, hold);
    add_budgets(request, caller.team_scope, Owner::team, now, hold);
  }
  // Narrowest scope first, so that a call blocked by its own team's rate limit does not occupy a shared queue.
  if (caller.agent_scope != nullptr)
    add_rate_limits(caller.agent_scope->rate, Owner::agent, caller.team, caller.agent, now, hold);
  if (caller.team_scope != nullptr) add_rate_limits(caller.team_scope->rate, Owner::team, caller.team, "", now, hold);
  add_rate_limits(request.upstream->rate, Owner::upstream, "", request.upstream->name, now, hold);
}

std::int64_t QuotaAmounts::get_amount(Measure measure) const {
  switch (measure) {
    case Measure::cost: return cost;
    case Measure::tokens: return tokens;
    case Measure::requests: return requests;
    case Measure::rate_tokens: return rate_tokens;
    case Measure::slots: break;
  }
  return slots;
}

void set_claim_amounts(const std::vector<Limit>& limits, const QuotaAmounts& amounts, std::vector<QuotaClaim>& claims) {
  for (std::size_t i = 0; i < claims.size(); ++i) {
    claims[i].amount = amounts.get_amount(limits[i].measure);
    claims[i].charge_on_expiry = limits[i].is_spend_limit() ? claims[i].amount : 0;
  }
}

bool has_spend_limit(const AdmissionRequest& request, bool include_token_limits) {
  const auto has_budget = [include_token_limits](const Scope* scope) {
    return scope != nullptr && std::ranges::any_of(scope->budgets, [=](const Budget& b) {
             return include_token_limits || b.unit == Unit::usd;
           });
  };
  const RunLimits& run = request.get_policy().run;
  return run.max_usd || (include_token_limits && run.max_tokens) || has_budget(request.caller.team_scope) ||
         has_budget(request.caller.agent_scope);
}

Refusal make_spend_refusal(const AdmissionRequest& request, const Limit& limit, const QuotaClaim& claim,
                           const QuotaUsage& usage) {
  const auto [description, key] = describe_spend_limit(request, limit);
  const Reason reason = limit.owner != Owner::run        ? Reason::budget
                        : limit.measure == Measure::cost ? Reason::max_usd
                                                         : Reason::max_tokens;
  return add_refusal_amounts(
      {reason, fmt::format("this call exceeds the remaining amount of {} (config key: {})", description, key)}, limit,
      claim, usage.spent);
}

Refusal make_wait_refusal(const AdmissionRequest& request, const Limit& limit, const QuotaClaim& claim,
                          const QuotaUsage& usage) {
  Refusal refusal{.retry_after = std::chrono::seconds(1)};
  if (limit.is_spend_limit()) {
    const auto [description, key] = describe_spend_limit(request, limit);
    refusal.reason = Reason::budget_held;
    refusal.message = fmt::format("open calls hold the remaining amount of {} (config key: {})", description, key);
  } else {
    const std::string_view key = limit.measure == Measure::requests ? "requests_per_minute"
                                 : limit.measure == Measure::slots  ? "concurrent_calls"
                                                                    : "tokens_per_minute";
    refusal.reason = Reason::rate_limit;
    refusal.message = fmt::format("{} is at its rate limit (config key: {}.rate.{})", format_owner(request, limit),
                                  format_config_path(request, limit), key);
  }
  if (claim.kind == QuotaClaim::Kind::bucket) {
    refusal.retry_after = compute_refill_time(claim, usage.spent + std::min(claim.amount, claim.limit) - claim.limit);
  }
  return add_refusal_amounts(std::move(refusal), limit, claim, usage.spent + usage.held);
}

Duration compute_refill_time(const QuotaClaim& bucket, std::int64_t amount) {
  const double minutes = static_cast<double>(amount) / static_cast<double>(std::max<std::int64_t>(1, bucket.limit));
  return std::chrono::ceil<Duration>(std::chrono::duration<double, std::ratio<60>>(std::clamp(minutes, 0.0, 60.0)));
}

}  // namespace loopcurb::policy
