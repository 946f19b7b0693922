#pragma once

#include "loopcurb/policy/approvals.hpp"
#include "proxy_state.hpp"

namespace loopcurb::proxy {

/// Posts `approval` to `approval_policy.webhook` in the background. The webhook's decision counts as an approver's;
/// if the request fails, the approval stays pending.
void start_approval_webhook(ProxyState& state, const ConfigSnapshot& snapshot, const policy::Approval& approval,
                            const ToolCall& tool_call, const policy::ApprovalPolicy& approval_policy);

}  // namespace loopcurb::proxy
