#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/policy/admission_types.hpp"

/// When the provider stores the history, withheld tool calls and synthetic responses make it differ from the agent's
/// history. These records let the next call reconcile the two.
namespace loopcurb::policy {

struct HistoryPatch {
  bool synthetic = false;     // loopcurb generated the history id
  std::string provider_id{};  // if `synthetic`: the last history id that the provider issued
  std::vector<UnansweredToolCall> unanswered_calls{};
  std::vector<std::string> approved_call_ids{};

  static void visit_fields(auto& r, auto&& visit) {
    visit(r.synthetic, r.provider_id, r.unanswered_calls, r.approved_call_ids);
  }
};

HistoryPatch load_history_patch(Transaction& tx, std::string_view team, std::string_view history_id);

/// Saves `patch` for a provider's response in which tool calls were withheld or approved.
void save_filtered_calls(Transaction& tx, const AdmissionRequest& request, std::string_view response_id,
                         const HistoryPatch& patch);

/// Saves a patch for a call whose tool results never reached the provider, because loopcurb refused the call or
/// answered it locally under `synthetic_id`.
void save_unsent_results(Transaction& tx, const AdmissionRequest& request, const RequestEdits& edits,
                         std::string_view synthetic_id);

}  // namespace loopcurb::policy
