#include "run_resolver.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <ranges>

namespace loopcurb::policy {
namespace {

/// Ids are almost always unique. Many concurrent runs may share a prompt, which is used only if no id matches.
constexpr std::size_t kMaxLinksPerId = 64;
constexpr std::size_t kMaxLinksPerFallbackPrompt = 4;
constexpr std::size_t kMaxLinksPerPrompt = 256;
constexpr std::size_t kMaxIdsPerCall = 64;
constexpr Duration kHistoryIdLifetime = std::chrono::days(30);

/// Stored under each id of a response that the next call may contain. Some servers issue the same ids in every run, so
/// a key has a list of links, newest last, and the best match is used.
struct RunLink {
  Fingerprint run_key_name = 0;
  std::string subagent{};
  std::uint16_t prompt_hash = 0;
  std::int64_t model_turn_count = 0;
  std::int64_t history_tokens = 0;
  bool followed = false;

  static void visit_fields(auto& l, auto&& visit) {
    visit(l.run_key_name, l.subagent, l.prompt_hash, l.model_turn_count, l.history_tokens, l.followed);
  }
};

Key make_id_key(const AdmissionRequest& request, Fingerprint id) { return make_key("id", request.caller.team, id); }
Key make_session_key(const AdmissionRequest& request) {
  return make_key("session", request.caller.team, request.run_headers.session);
}
Key make_subagent_key(const AdmissionRequest& request, std::string_view subagent) {
  return make_key("child", request.caller.team, subagent);
}

Key make_prompt_key(const AdmissionRequest& request) {
  const Fingerprint caller_fingerprint =
      compute_fingerprint(request.caller.user, compute_fingerprint(request.caller.agent));
  return make_key("prompt", request.caller.team,
                  combine_fingerprints(caller_fingerprint, request.info.last_human_text_fingerprint));
}

std::uint16_t compute_prompt_hash(const AdmissionRequest& request) {
  return static_cast<std::uint16_t>(
      compute_fingerprint(request.run_headers.session, request.info.human_texts_fingerprint));
}

void add_run_link(Transaction& tx, const Key& key, const RunLink& link, std::size_t max_links,
                  Duration lifetime = kRunLifetime) {
  auto links = tx.load<std::vector<RunLink>>(key).value_or(std::vector<RunLink>{});
  std::erase_if(links, [&](const RunLink& existing) {
    return existing.run_key_name == link.run_key_name && existing.subagent == link.subagent;
  });
  if (links.size() >= max_links) {
    const auto first_followed = std::ranges::find(links, true, &RunLink::followed);
    links.erase(first_followed == links.end() ? links.begin() : first_followed);
  }
  links.push_back(link);
  tx.save(key, links, lifetime);
}

}  // namespace

CallKind classify_call(const AdmissionRequest& request) {
  const RequestInfo& call = request.info;
  if (!request.model) return CallKind::unmetered;
  if (!call.can_be_step) return CallKind::side;
  if (request.run_headers.run_declared) return CallKind::step;
  if (call.compaction || request.run_headers.compaction) return CallKind::side;
  return call.tools_offered > 0 || call.may_have_stored_tools || !call.history_id.empty() ? CallKind::step
                                                                                          : CallKind::side;
}

std::optional<ResolvedRun> RunResolver::load_run(const Key& key, std::string subagent) const {
  auto run = tx_.load<Run>(key);
  if (!run || run->agents.empty()) return std::nullopt;
  return ResolvedRun{.key = key, .run = std::move(*run), .subagent = std::move(subagent)};
}

ResolvedRun RunResolver::create_run(std::string id, std::string subagent) const {
  const Caller& caller = request_.caller;
  if (id.empty()) id = fmt::format(FMT_COMPILE("run_{:013x}{:06x}"), request_.id, request_.replica_id & 0xFFFFFFU);
  ResolvedRun resolved{.key = make_run_key(caller.team, id), .is_new = true, .subagent = std::move(subagent)};
  resolved.run.summary = {.id = std::move(id),
                          .team = caller.team,
                          .agent = caller.agent,
                          .user = caller.user,
                          .session = request_.run_headers.session,
                          .started = now_,
                          .last_seen = now_,
                          .traceparent = request_.traceparent};
  resolved.run.agents.resize(1);
  resolved.run.turn_id = compute_turn_id(request_.run_headers.turn);
  return resolved;
}

std::optional<ResolvedRun> RunResolver::find_by_subagent(std::string_view subagent) const {
  const auto key = subagent.empty() ? std::nullopt : tx_.load<Key>(make_subagent_key(request_, subagent));
  return key ? load_run(*key, std::string(subagent)) : std::nullopt;
}

std::optional<ResolvedRun> RunResolver::find_by_session() const {
  const auto key = request_.run_headers.session.empty() ? std::nullopt : tx_.load<Key>(make_session_key(request_));
  return key ? load_run(*key) : std::nullopt;
}

std::optional<ResolvedRun> RunResolver::find_by_link(const Key& key, bool is_prompt_key) {
  const auto links = tx_.load<std::vector<RunLink>>(key);
  if (!links || links->empty()) return std::nullopt;
  const RequestInfo& call = request_.info;
  const std::uint16_t prompt_hash = compute_prompt_hash(request_);
  const auto compute_match_score = [&](const RunLink& link) {
    return std::tuple(link.prompt_hash == prompt_hash, link.model_turn_count == call.model_turn_count, !link.followed);
  };
  const auto best_link = std::ranges::max_element(*links | std::views::reverse, {}, compute_match_score).base() - 1;

  auto resolved =
      load_run({make_run_key(request_.caller.team, "").scope, best_link->run_key_name}, best_link->subagent);
  if (resolved && is_prompt_key && resolved->run.has_final_response && !call.trailing_messages.has_machine_text)
    return std::nullopt;
  if (resolved && links->size() > 1) followed_link_ = {key, static_cast<std::size_t>(best_link - links->begin())};
  return resolved;
}

std::int64_t RunResolver::get_history_tokens(std::string_view history_id) const {
  const auto links = history_id.empty()
                         ? std::nullopt
                         : tx_.load<std::vector<RunLink>>(make_id_key(request_, compute_fingerprint(history_id)));
  return links && !links->empty() ? links->back().history_tokens : 0;
}

/// Whether the human text in this call starts a new run, although the call is linked to `run`.
bool RunResolver::should_start_new_run(const Run& run) const {
  if (run.failed_request_fingerprint != 0)
    return run.failed_request_fingerprint != compute_request_fingerprint(request_.info);
  const bool is_new_turn =
      !request_.run_headers.turn.empty() && run.turn_id != compute_turn_id(request_.run_headers.turn);
  return is_new_turn ||
         (run.open_call_count == 0 && now_ - run.summary.last_seen >= request_.get_policy().run.idle_timeout);
}

std::optional<ResolvedRun> RunResolver::find_by_ids() {
  const TrailingMessages& trailing_messages = request_.info.trailing_messages;
  for (const ToolResult& tool_result : trailing_messages.tool_results | std::views::take(kMaxIdsPerCall)) {
    if (tool_result.id.empty()) continue;
    if (auto resolved = find_by_link(make_id_key(request_, compute_fingerprint(tool_result.id)), false))
      return resolved;
  }
  return trailing_messages.signature_hash == 0
             ? std::nullopt
             : find_by_link(make_id_key(request_, trailing_messages.signature_hash), false);
}

/// Resolves a run id that the caller or its client sent. The id may be that of a sub-agent.
ResolvedRun RunResolver::resolve_named_run() {
  const RunHeaders& run_headers = request_.run_headers;
  std::optional<ResolvedRun> resolved = load_run(make_run_key(request_.caller.team, run_headers.run));
  if (!resolved && run_headers.run_declared) resolved = find_by_subagent(run_headers.run);
  if (!resolved) return create_run(run_headers.run, run_headers.subagent);
  if (!run_headers.subagent.empty()) resolved->subagent = run_headers.subagent;
  return std::move(*resolved);
}

/// A sub-agent belongs to the run that its parent had at the sub-agent's first call, or at its latest new task.
std::optional<ResolvedRun> RunResolver::resolve_subagent_run() {
  const RunHeaders& run_headers = request_.run_headers;
  const TrailingMessages& trailing_messages = request_.info.trailing_messages;
  std::optional<ResolvedRun> resolved = trailing_messages.has_human_text && trailing_messages.tool_results.empty()
                                            ? std::nullopt
                                            : find_by_subagent(run_headers.subagent);
  if (!resolved) resolved = find_by_subagent(run_headers.parent);
  if (!resolved) resolved = find_by_session();
  if (resolved) resolved->subagent = run_headers.subagent;
  return resolved;
}

std::optional<ResolvedRun> RunResolver::infer_run() {
  const RequestInfo& call = request_.info;
  const TrailingMessages& trailing_messages = call.trailing_messages;
  const bool is_continuation =
      !trailing_messages.tool_results.empty() || call.continuation ||
      (!trailing_messages.has_human_text && (call.model_turn_count > 0 || !call.history_id.empty()));
  if (!is_continuation) {
    // New human text stays in the session's run while that is in progress, unless the client marks a new turn.
    std::optional<ResolvedRun> resolved = find_by_session();
    if (!resolved || !trailing_messages.has_human_text) return resolved;
    const Run& run = resolved->run;
    return run.get_outcome().state == RunState::running && !run.has_final_response && !should_start_new_run(run)
               ? resolved
               : std::nullopt;
  }

  std::optional<ResolvedRun> resolved = std::move(run_by_history_id_);
  if (!resolved) resolved = find_by_ids();
  if (!resolved) resolved = find_by_session();
  if (!resolved && call.last_human_text_fingerprint != 0) resolved = find_by_link(make_prompt_key(request_), true);
  // After a refusal or an interruption, some clients send the user's next message together with the old tool result.
  return resolved && trailing_messages.has_human_text && should_start_new_run(resolved->run) ? std::nullopt : resolved;
}

std::optional<ResolvedRun> RunResolver::resolve() {
  const RunHeaders& run_headers = request_.run_headers;
  const CallKind kind = classify_call(request_);
  if (kind == CallKind::unmetered) return std::nullopt;
  if (!request_.info.history_id.empty())
    run_by_history_id_ = find_by_link(make_id_key(request_, compute_fingerprint(request_.info.history_id)), false);
  if (!run_headers.run.empty()) return resolve_named_run();

  std::optional<ResolvedRun> resolved = run_headers.subagent.empty() ? infer_run() : resolve_subagent_run();
  if (kind == CallKind::step) return resolved ? std::move(resolved) : create_run("", run_headers.subagent);
  if (!resolved) resolved = find_by_session();
  return resolved && resolved->run.get_outcome().state == RunState::running ? resolved : std::nullopt;
}

void RunResolver::save_header_links(const ResolvedRun& resolved) {
  const RunHeaders& run_headers = request_.run_headers;
  const auto save_link = [&](const Key& link_key) {
    if (tx_.load<Key>(link_key) != resolved.key) tx_.save(link_key, resolved.key, kRunLifetime);
  };
  if (!resolved.subagent.empty()) save_link(make_subagent_key(request_, resolved.subagent));
  if (resolved.is_new && !run_headers.session.empty()) save_link(make_session_key(request_));
  if (!followed_link_) return;
  auto links = tx_.load<std::vector<RunLink>>(followed_link_->first);
  links->at(followed_link_->second).followed = true;
  tx_.save(followed_link_->first, *links, kRunLifetime);
}

void save_run_links(Transaction& tx, const AdmissionRequest& request, const RunPosition& position,
                    const CallResult& result, std::int64_t history_tokens) {
  const RequestInfo& call = request.info;
  const RunLink link{.run_key_name = position.run_key.name,
                     .subagent = position.subagent,
                     .prompt_hash = compute_prompt_hash(request),
                     .model_turn_count = call.model_turn_count + 1,
                     .history_tokens = history_tokens};
  const std::string& history_id = call.is_conversation_id ? call.history_id : result.response_id;
  if (!history_id.empty() && (call.stored || call.is_conversation_id)) {
    add_run_link(tx, make_id_key(request, compute_fingerprint(history_id)), link,
                 call.is_conversation_id ? 1 : kMaxLinksPerId, kHistoryIdLifetime);
  }
  if (position.run_id.empty() || !request.run_headers.run.empty()) return;

  bool has_ids = result.signature_hash != 0;
  if (has_ids) add_run_link(tx, make_id_key(request, result.signature_hash), link, kMaxLinksPerId);
  for (const ToolCall& tool_call : result.tool_calls | std::views::take(kMaxIdsPerCall)) {
    if (tool_call.id.empty()) continue;
    add_run_link(tx, make_id_key(request, compute_fingerprint(tool_call.id)), link, kMaxLinksPerId);
    has_ids = true;
  }
  const bool expects_next_call = !result.tool_calls.empty() || result.needs_continuation;
  if (expects_next_call && request.run_headers.session.empty() && call.last_human_text_fingerprint != 0) {
    add_run_link(tx, make_prompt_key(request), link, has_ids ? kMaxLinksPerFallbackPrompt : kMaxLinksPerPrompt);
  }
}

}  // namespace loopcurb::policy
