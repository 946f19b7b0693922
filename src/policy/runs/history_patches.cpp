#include "loopcurb/policy/history_patches.hpp"

#include <algorithm>

#include "durable_records.hpp"

namespace loopcurb::policy {
namespace {

/// Equals the providers' retention time for stored responses.
constexpr Duration kHistoryPatchLifetime = std::chrono::days(30);

Key make_history_patch_key(std::string_view team, std::string_view history_id) {
  return make_key("repair", team, history_id);
}

}  // namespace

HistoryPatch load_history_patch(Transaction& tx, std::string_view team, std::string_view history_id) {
  return tx.load<HistoryPatch>(make_history_patch_key(team, history_id)).value_or(HistoryPatch{});
}

void save_filtered_calls(Transaction& tx, const AdmissionRequest& request, std::string_view response_id,
                         const HistoryPatch& patch) {
  const std::string& team = request.caller.team;
  const bool is_empty = patch.unanswered_calls.empty() && patch.approved_call_ids.empty();
  if (!is_empty && !response_id.empty())
    save_bounded_durable_record(tx, team, make_history_patch_key(team, response_id), patch, kHistoryPatchLifetime);
  if (!request.info.is_conversation_id) return;
  // This response advanced the conversation, so its earlier unanswered calls have been answered.
  const Key conversation_key = make_history_patch_key(team, request.info.history_id);
  is_empty ? tx.erase(conversation_key)
           : save_bounded_durable_record(tx, team, conversation_key, patch, kHistoryPatchLifetime);
}

void save_unsent_results(Transaction& tx, const AdmissionRequest& request, const RequestEdits& edits,
                         std::string_view synthetic_id) {
  const RequestInfo& call = request.info;
  const std::string& team = request.caller.team;
  const bool uses_synthetic_id = !synthetic_id.empty() && !call.is_conversation_id;
  if (uses_synthetic_id ? !call.stored : call.history_id.empty() || call.trailing_messages.tool_results.empty()) return;

  HistoryPatch patch = uses_synthetic_id ? HistoryPatch{.synthetic = true,
                                                        .provider_id = edits.history_id.value_or(call.history_id),
                                                        .unanswered_calls = edits.unanswered_calls}
                                         : load_history_patch(tx, team, call.history_id);
  // Results whose tool calls are in the same request need no patch: the provider never stored those calls.
  if (!call.history_id.empty() && call.trailing_messages.calls_fingerprint == 0) {
    for (const ToolResult& tool_result : call.trailing_messages.tool_results) {
      if (std::ranges::find(patch.unanswered_calls, tool_result.id, &UnansweredToolCall::id) !=
          patch.unanswered_calls.end())
        continue;
      patch.unanswered_calls.push_back(
          {tool_result.id, tool_result.type,
           "The tool was run, but its result was lost because the run was ended at a limit."});
    }
  }
  save_bounded_durable_record(tx, team,
                              make_history_patch_key(team, uses_synthetic_id ? synthetic_id : call.history_id), patch,
                              kHistoryPatchLifetime);
}

}  // namespace loopcurb::policy
