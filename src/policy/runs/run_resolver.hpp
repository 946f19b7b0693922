#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "loopcurb/policy/settlement.hpp"
#include "run.hpp"

/// Resolves the run of a call from the headers, ids and prompts of earlier calls.
namespace loopcurb::policy {

struct ResolvedRun {
  Key key{};
  Run run{};
  bool is_new = false;
  std::string subagent{};
};

CallKind classify_call(const AdmissionRequest& request);

class RunResolver {
 public:
  RunResolver(Transaction& tx, const AdmissionRequest& request, Time now) : tx_(tx), request_(request), now_(now) {}

  /// Returns nullopt for a side call outside any run. Does not write to the store.
  std::optional<ResolvedRun> resolve();
  /// Links this call's headers to `resolved`, for later calls. Call it only if the action is not `wait`.
  void save_header_links(const ResolvedRun& resolved);

  /// Returns the last reported token count of the history that the provider stores under `history_id`.
  std::int64_t get_history_tokens(std::string_view history_id) const;

 private:
  std::optional<ResolvedRun> load_run(const Key& key, std::string subagent = {}) const;
  std::optional<ResolvedRun> find_by_subagent(std::string_view subagent) const;
  std::optional<ResolvedRun> find_by_session() const;
  std::optional<ResolvedRun> find_by_link(const Key& key, bool is_prompt_key);
  std::optional<ResolvedRun> find_by_ids();
  bool should_start_new_run(const Run& run) const;
  ResolvedRun resolve_named_run();
  std::optional<ResolvedRun> resolve_subagent_run();
  std::optional<ResolvedRun> infer_run();
  ResolvedRun create_run(std::string id, std::string subagent) const;

  Transaction& tx_;
  const AdmissionRequest& request_;
  Time now_;

  std::optional<ResolvedRun> run_by_history_id_;
  /// The key and index of the link that resolved the run, if that key has several links.
  std::optional<std::pair<Key, std::size_t>> followed_link_;
};

/// Saves the links by which the call that follows this response is resolved to the same run.
void save_run_links(Transaction& tx, const AdmissionRequest& request, const RunPosition& position,
                    const CallResult& result, std::int64_t history_tokens);

}  // namespace loopcurb::policy
