#include "metrics.hpp"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <utility>

#include "loopcurb/core/text.hpp"

namespace loopcurb::telemetry {
namespace {

constexpr std::size_t kMaxLabelBytes = 200;
constexpr std::size_t kMaxScrapers = 32;
constexpr auto kTokenKinds = std::to_array<std::string_view>({"input", "cache_read", "cache_write", "output"});
constexpr auto kContextParts = std::to_array<std::string_view>({"system", "tools", "history", "tool_results"});

Series& get_cached_series(Series*& cached_series, Family& family, const auto&... labels) {
  if (cached_series == nullptr) [[unlikely]]
    cached_series = &family.get_series({labels...});
  return *cached_series;
}

void add_if_positive(std::int64_t amount, Family& family, const auto&... labels) {
  if (amount > 0) family.get_series({labels...}).add(amount);
}

LabelSource get_label_source(bool is_known, LabelSource source) { return is_known ? source : LabelSource::caller; }

bool was_sent(CallOutcome outcome) {
  using enum CallOutcome;
  return outcome != refused && outcome != answered && outcome != replayed && outcome != interrupted;
}

}  // namespace

Metrics::Metrics() {
  registry_.reloads.get_series({{"result", "ok"}});
  registry_.reloads.get_series({{"result", "failed"}});
  registry_.failed_alerts.get_series();
  registry_.dropped_spans.get_series();
}

void Metrics::configure(const ConfiguredLabels& labels) {
  {
    const std::scoped_lock lock(update_mutex_);
    series_caches_.clear();
    teams_.clear();
    agents_.clear();
    upstreams_ = {labels.upstreams.begin(), labels.upstreams.end()};
    for (const ConfiguredLabels::Caller& caller : labels.callers) {
      teams_.insert(caller.team);
      if (!caller.agent.empty()) agents_.emplace(caller.team, caller.agent);
    }
  }
  for (const ConfiguredLabels::Caller& caller : labels.callers) {
    const std::scoped_lock lock(update_mutex_);
    const SeriesCache& cache = get_series_cache(LabelValues{.team = caller.team, .agent = caller.agent});
    registry_.calls.get_series(
        {cache.team, cache.agent, cache.upstream, cache.model, {"outcome", get_enum_name(CallOutcome::ok)}});
    for (const auto kind : kTokenKinds)
      registry_.tokens.get_series({cache.team, cache.agent, cache.upstream, cache.model, {"kind", kind}});
    registry_.cost.get_series({cache.team, cache.agent, cache.upstream, cache.model});
    registry_.lost_facts.get_series({cache.team, cache.agent});
  }
}

Metrics::SeriesCache& Metrics::get_series_cache(const CallRecord& call) {
  return get_series_cache(
      LabelValues{call.team, call.agent, call.upstream, call.model, call.names_configured, call.model_listed});
}

Metrics::SeriesCache& Metrics::get_series_cache(const LabelValues& values) {
  std::array parts{values.team, values.agent, values.upstream, values.model};
  cache_key_.assign(1, static_cast<char>(values.caller_configured * 2 + values.model_listed));
  for (std::string_view& part : parts) {
    if (part.size() > kMaxLabelBytes) part = truncate_utf8(part, kMaxLabelBytes);
    cache_key_.push_back(static_cast<char>(part.size()));
    cache_key_ += part;
  }
  if (const auto found = series_caches_.find(cache_key_); found != series_caches_.end()) return found->second;

  if (series_caches_.size() > 4096 + 8 * (teams_.size() + agents_.size())) series_caches_.clear();
  auto& [key, cache] = *series_caches_.try_emplace(cache_key_).first;
  std::size_t offset = 1;
  for (std::string_view& part : parts) {
    part = std::string_view(key).substr(offset + 1, part.size());
    offset += 1 + part.size();
  }
  const auto [team, agent, upstream, model] = parts;
  const bool known_team = values.caller_configured || team == "default" || teams_.contains(values.team);
  const bool known_agent = values.caller_configured || agent.empty() ||
                           agents_.contains({std::string(values.team), std::string(values.agent)});
  cache.team = {"team", team, get_label_source(known_team, LabelSource::config)};
  cache.agent = {"agent", agent, get_label_source(known_agent, LabelSource::config)};
  cache.upstream = {"upstream", upstream,
                    get_label_source(upstream.empty() || upstreams_.contains(upstream), LabelSource::config)};
  cache.model = {"model", model,
                 model.empty() ? LabelSource::config : get_label_source(values.model_listed, LabelSource::price_table)};
  return cache;
}

void Metrics::count_call(const CallRecord& call) {
  const std::scoped_lock lock(update_mutex_);
  SeriesCache& cache = get_series_cache(call);
  const Label outcome{"outcome", get_enum_name(call.outcome)};
  get_cached_series(cache.calls.at(std::to_underlying(call.outcome)), registry_.calls, cache.team, cache.agent,
                    cache.upstream, cache.model, outcome)
      .add();
  count_usage(cache, call);
  count_decisions(cache, call);
  count_tools(cache, call);
  count_context(cache, call);
  count_timings(cache, call);
}

void Metrics::count_charge(const CallRecord& call) {
  const std::scoped_lock lock(update_mutex_);
  count_usage(get_series_cache(call), call);
}

void Metrics::count_usage(SeriesCache& cache, const CallRecord& call) {
  const bool unpriced = call.unpriced || call.reason == Reason::unpriced_model;
  add_if_positive(unpriced, registry_.unpriced_calls, cache.team, cache.agent, cache.upstream, cache.model);
  add_if_positive(call.estimated, registry_.estimated_calls, cache.team, cache.agent, cache.upstream, cache.model);
  const Usage& usage = call.usage;
  if (usage.get_total_tokens() == 0 && call.cost == 0) return;

  const std::int64_t uncached = std::max<std::int64_t>(usage.input - usage.cache_read - usage.cache_write, 0);
  const std::array tokens{uncached, usage.cache_read, usage.cache_write, usage.output};
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    get_cached_series(cache.tokens[i], registry_.tokens, cache.team, cache.agent, cache.upstream, cache.model,
                      Label{"kind", kTokenKinds[i]})
        .add(tokens[i]);
  }
  get_cached_series(cache.cost, registry_.cost, cache.team, cache.agent, cache.upstream, cache.model).add(call.cost);
  add_if_positive(call.overshoot_cost, registry_.overshoot_cost, cache.team, cache.agent, cache.upstream, cache.model);
  add_if_positive(call.overshoot_tokens, registry_.overshoot_tokens, cache.team, cache.agent, cache.upstream,
                  cache.model);
  if (call.cache_savings != 0) count_savings(cache, call);
}

// A counter cannot decrease, so net savings are also exported as two counters that `rate()` can follow across restarts.
void Metrics::count_savings(SeriesCache& cache, const CallRecord& call) {
  SeriesCache::Savings& savings = cache.savings[call.cache_hinted];
  const Label source{"source", call.cache_hinted ? "hints" : "client"};
  const NanoUsd net = call.cache_savings;
  get_cached_series(savings.net, registry_.cache_savings, cache.team, cache.agent, cache.model, source).add(net);
  get_cached_series(savings.gains, registry_.cache_gains, cache.team, cache.agent, cache.model, source)
      .add(std::max<NanoUsd>(net, 0));
  get_cached_series(savings.losses, registry_.cache_losses, cache.team, cache.agent, cache.model, source)
      .add(std::max<NanoUsd>(-net, 0));
}

void Metrics::count_decisions(SeriesCache& cache, const CallRecord& call) {
  const Label reason{"reason", get_enum_name(call.reason)};
  if (call.outcome == CallOutcome::refused) {
    registry_.refusals.get_series({cache.team, cache.agent, reason}).add();
  } else if (call.reason != Reason::none && call.outcome != CallOutcome::failed) {
    registry_.interventions.get_series({cache.team, cache.agent, reason}).add();
  }
  add_if_positive(call.observed != Reason::none, registry_.observed_refusals, cache.team, cache.agent,
                  Label{"reason", get_enum_name(call.observed)});
  add_if_positive(call.loop, registry_.loops, cache.team, cache.agent);
}

void Metrics::count_tools(SeriesCache& cache, const CallRecord& call) {
  if (call.tools_offered > 0)
    get_cached_series(cache.tools_offered, registry_.tools_offered, cache.team, cache.agent)
        .observe(call.tools_offered);
  for (const ToolAudit& audit : call.tool_calls) {
    const Label tool{"tool", truncate_utf8(audit.tool, kMaxLabelBytes), LabelSource::caller};
    registry_.tool_calls
        .get_series({cache.team,
                     cache.agent,
                     tool,
                     {"action", get_enum_name(audit.action)},
                     {"outcome", get_enum_name(audit.outcome)}})
        .add();
  }
  for (const ToolResult& result : call.tool_results) {
    if (result.failed) {
      registry_.tool_results.get_series({cache.team, cache.agent, {"outcome", get_enum_name(ToolOutcome::failed)}})
          .add();
    } else {
      get_cached_series(cache.successful_tool_results, registry_.tool_results, cache.team, cache.agent,
                        Label{"outcome", get_enum_name(ToolOutcome::ran)})
          .add();
    }
  }
}

void Metrics::count_context(SeriesCache& cache, const CallRecord& call) {
  const ContextStats& context = call.context;
  add_if_positive(context.compacted, registry_.compactions, cache.team, cache.agent);
  add_if_positive(context.truncated_result_count, registry_.truncated_tool_results, cache.team, cache.agent);
  add_if_positive(std::ssize(call.lost_facts), registry_.lost_facts, cache.team, cache.agent);
  if (call.cache_break.cause != CacheCause::none) {
    const Label cause{"cause", get_enum_name(call.cache_break.cause)};
    registry_.cache_breaks.get_series({cache.team, cache.agent, cause}).add();
    registry_.cache_break_cost.get_series({cache.team, cache.agent, cause})
        .add(std::max<NanoUsd>(call.cache_break.cost, 0));
  }
  if (call.step == 0) return;

  get_cached_series(cache.steps, registry_.steps, cache.team, cache.agent).add();
  const std::int64_t history = std::max<std::int64_t>(context.history_bytes - context.tool_result_bytes, 0);
  const std::array bytes{context.system_bytes, context.tools_bytes, history, context.tool_result_bytes};
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    get_cached_series(cache.context_bytes[i], registry_.context_bytes, cache.team, cache.agent,
                      Label{"part", kContextParts[i]})
        .add(bytes[i]);
  }
}

void Metrics::count_timings(SeriesCache& cache, const CallRecord& call) {
  if (call.queue_time.count() > 0)
    registry_.queue_time.get_series({cache.team, cache.upstream}).observe(call.queue_time.count());
  add_if_positive(call.retries, registry_.retries, cache.upstream, cache.model);
  if (!was_sent(call.outcome)) return;
  proxy_time_.observe(call.proxy_time.count());
  get_cached_series(cache.call_duration, registry_.call_duration, cache.upstream, cache.model)
      .observe(call.duration.count());
  if (call.time_to_first_token.count() > 0) {
    get_cached_series(cache.time_to_first_token, registry_.time_to_first_token, cache.upstream, cache.model)
        .observe(call.time_to_first_token.count());
  }
}

void Metrics::count_run(const RunSummary& run, bool is_first_end) {
  const std::scoped_lock lock(update_mutex_);
  SeriesCache& cache = get_series_cache(LabelValues{.team = run.team, .agent = run.agent});
  const Label outcome{"outcome", get_outcome_name(run.outcome)};
  add_if_positive(run.outcome.state == RunState::limited, registry_.run_limits, cache.team, cache.agent,
                  Label{"reason", outcome.value});
  if (!is_first_end) return;

  if (run.outcome.state == RunState::completed) {
    get_cached_series(cache.completed_runs, registry_.runs, cache.team, cache.agent, outcome).add();
  } else {
    registry_.runs.get_series({cache.team, cache.agent, outcome}).add();
  }
  get_cached_series(cache.run_steps, registry_.run_steps, cache.team, cache.agent).observe(run.steps);
  get_cached_series(cache.run_cost, registry_.run_cost, cache.team, cache.agent).observe(run.cost);
  get_cached_series(cache.run_duration, registry_.run_duration, cache.team, cache.agent)
      .observe((run.last_seen - run.started).count());
}

void Metrics::count_reload(bool succeeded) {
  const std::scoped_lock lock(update_mutex_);
  registry_.reloads.get_series({{"result", succeeded ? "ok" : "failed"}}).add();
}

void Metrics::count_failed_alert() {
  const std::scoped_lock lock(update_mutex_);
  registry_.failed_alerts.get_series().add();
}

void Metrics::count_dropped_spans(std::int64_t span_count) {
  const std::scoped_lock lock(update_mutex_);
  registry_.dropped_spans.get_series().add(span_count);
}

ScrapeContext Metrics::get_scrape_context(std::string_view scraper) {
  const auto index = static_cast<std::size_t>(std::ranges::find(scrapers_, scraper) - scrapers_.begin());
  if (scraper.empty() || index == kMaxScrapers) return {};
  if (index < scrapers_.size()) return {.scraper_bit = 1U << index, .zero_new_series = true};
  scrapers_.emplace_back(scraper);
  // A scraper that appears late may be an existing one with a new identifier, which would interpret zeros as a counter
  // reset and count everything twice.
  const bool is_startup_period = std::chrono::steady_clock::now() - start_time_ < std::chrono::minutes(5);
  return {.scraper_bit = 1U << index, .zero_new_series = is_startup_period};
}

void Metrics::serialize(std::ostream& out, std::string_view scraper) {
  const std::scoped_lock lock(scrape_mutex_);
  const ScrapeContext context = get_scrape_context(scraper);
  for (Family& family : registry_.get_families()) {
    prometheus::TextSerializer().Serialize(out, FamilyCollector(family, context).Collect());
  }
}

}  // namespace loopcurb::telemetry
