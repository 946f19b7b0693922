#include "fact_checker.hpp"

#include <algorithm>

#include "runs/durable_records.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxRestorations = 32;
constexpr Duration kProbeStateLifetime = std::chrono::days(7);
constexpr Duration kSearchLifetime = std::chrono::hours(1);

Key make_probe_state_key(const AdmissionRequest& request) {
  return make_key("probes", request.caller.team, request.run_headers.session);
}
Key make_probe_search_key(const AdmissionRequest& request) {
  return make_key("probe-search", request.caller.team, request.run_headers.session);
}

std::vector<Fact> select_facts(const std::vector<Fact>& facts, const std::vector<std::string>& names) {
  std::vector<Fact> selected;
  std::ranges::copy_if(facts, std::back_inserter(selected),
                       [&names](const Fact& fact) { return std::ranges::find(names, fact.name) != names.end(); });
  return selected;
}

/// A pattern's match, and the values of an object or array, may span old and new messages.
bool may_span_messages(const Fact& fact) {
  return !fact.probe.empty() || fact.value.starts_with('{') || fact.value.starts_with('[');
}

ProbeSearch search_context(const AdmissionRequest& request, const std::vector<Fact>& facts,
                           const ProbeSearch& last_search) {
  const PromptFingerprints& fingerprints = request.info.prompt_fingerprints;
  const auto compute_prompt_fingerprint = [&fingerprints](std::size_t count) {
    return combine_fingerprints(fingerprints.system, fingerprints.compute_history_fingerprint(count));
  };
  ProbeSearch search{.message_count = std::ssize(fingerprints.messages),
                     .prompt_fingerprint = compute_prompt_fingerprint(fingerprints.messages.size())};
  for (const Fact& fact : facts)
    search.facts_fingerprint = compute_fingerprint(
        fact.probe, compute_fingerprint(fact.value, compute_fingerprint(fact.name, search.facts_fingerprint)));

  // No fingerprint covers the variables of a prompt that is stored at the provider.
  const auto searched_count = static_cast<std::size_t>(last_search.message_count);
  const bool extends_last = last_search.facts_fingerprint == search.facts_fingerprint &&
                            last_search.message_count <= search.message_count &&
                            last_search.prompt_fingerprint == compute_prompt_fingerprint(searched_count) &&
                            !request.info.may_have_stored_tools;
  const std::vector<Fact> pending_facts = extends_last ? select_facts(facts, last_search.missing_names) : facts;
  const bool skips_old_messages = extends_last && std::ranges::none_of(pending_facts, may_span_messages);
  if (!pending_facts.empty())
    search.missing_names = find_lost_facts(pending_facts, request.get_context(skips_old_messages ? searched_count : 0));
  return search;
}

}  // namespace

FactChecker::FactChecker(Transaction& tx, const AdmissionRequest& request, bool should_probe, Time now)
    : request_(request) {
  const RequestInfo& call = request.info;
  // With a `history_id`, most of the context is not in the request.
  if (request.run_headers.session.empty() || !call.history_id.empty() || call.prompt_fingerprints.messages.empty())
    return;
  state_ = tx.load<StoredState>(make_probe_state_key(request)).value_or(StoredState{});
  // Restorations with another fingerprint belong to another conversation of the session, or to a compacted history.
  for (const Restoration& restoration : state_.restorations) {
    const auto after_index = static_cast<std::size_t>(restoration.after_index);
    if (call.prompt_fingerprints.compute_history_fingerprint(after_index + 1) == restoration.history_fingerprint)
      injected_messages_.push_back({after_index, restoration.text});
  }
  if (!should_probe) return;

  const std::vector<Fact> facts = load_live_facts(tx, request.caller.team, request.run_headers.session, now);
  if (!facts.empty()) {
    search_ =
        search_context(request, facts, tx.load<ProbeSearch>(make_probe_search_key(request)).value_or(ProbeSearch{}));
    lost_names_ = search_->missing_names;
  }
  // The last injected message supersedes the earlier ones.
  if (!injected_messages_.empty())
    lost_names_ = find_lost_facts(select_facts(facts, lost_names_), injected_messages_.back().text);

  for (const std::string& name : lost_names_) {
    if (std::ranges::find(state_.lost_names, name) == state_.lost_names.end()) newly_lost_names_.push_back(name);
  }
  is_dirty_ = state_.lost_names != lost_names_;
  state_.lost_names = lost_names_;
  // After one restoration, a changed fact needs another, even if its new value occurs elsewhere in the history.
  const bool needs_restoration = !lost_names_.empty() || (!injected_messages_.empty() && !facts.empty());
  if (!needs_restoration || !request.is_enforcing() ||
      request.get_policy().context.on_lost_state != LostStateAction::restore)
    return;

  // A fact's probe may not match the restoration text, so identical text is not injected again.
  std::string text = format_restoration_text(facts);
  if (injected_messages_.size() >= kMaxRestorations ||
      (!injected_messages_.empty() && injected_messages_.back().text == text))
    return;
  if (state_.restorations.size() >= 2 * kMaxRestorations) state_.restorations.erase(state_.restorations.begin());
  state_.restorations.push_back(
      {static_cast<std::int64_t>(call.trailing_messages.last_message_index),
       call.prompt_fingerprints.compute_history_fingerprint(call.trailing_messages.last_message_index + 1), text});
  state_.lost_names = find_lost_facts(select_facts(facts, lost_names_), text);
  injected_messages_.push_back({call.trailing_messages.last_message_index, std::move(text)});
  is_dirty_ = true;
}

void FactChecker::save(Transaction& tx) const {
  if (search_) tx.save(make_probe_search_key(request_), *search_, kSearchLifetime);
  if (is_dirty_)
    save_bounded_durable_record(tx, request_.caller.team, make_probe_state_key(request_), state_, kProbeStateLifetime);
}

}  // namespace loopcurb::policy
