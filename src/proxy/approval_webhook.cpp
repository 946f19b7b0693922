#include "approval_webhook.hpp"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "loopcurb/core/json_dump.hpp"

namespace loopcurb::proxy {
namespace {

constexpr std::size_t kMaxWebhookResponseBytes = 65536;

struct WebhookRequest {
  std::shared_ptr<const net::Origin> origin;
  std::string approval_id;
  Headers headers;
  std::string body;
};

/// Returns true for `approve`, false for `deny`, and nullopt for anything else.
std::optional<bool> parse_webhook_decision(const net::NetworkResult<net::Response>& response,
                                           const std::string& approval_id) {
  if (!response || response->status / 100 != 2) {
    spdlog::warn("the approval webhook failed, so {} stays pending: {}", approval_id,
                 response ? fmt::format("status {}", response->status) : response.error().cause);
    return std::nullopt;
  }
  const auto body = nlohmann::json::parse(response->body, nullptr, false);
  const auto decision = body.find("decision");
  if (decision == body.end() || (*decision != "approve" && *decision != "deny")) return std::nullopt;
  return *decision == "approve";
}

net::Task<> send_webhook_request(ProxyState& state, WebhookRequest request) {
  const std::string target(request.origin->get_target().empty() ? "/" : request.origin->get_target());
  const net::NetworkResult<net::Response> response =
      co_await net::fetch(request.origin, "POST", target, request.headers, request.body, kMaxWebhookResponseBytes);
  const std::optional<bool> decision = parse_webhook_decision(response, request.approval_id);
  if (!decision) co_return;

  const auto result = std::make_shared<policy::DecideResult>(policy::DecideResult::not_found);
  state.storage.get_store().transact(
      [result, id = request.approval_id, is_approved = *decision, now = state.clock()](Transaction& tx) {
        *result = policy::decide_approval(tx, id, is_approved, "webhook", now);
      },
      [result, id = request.approval_id, is_approved = *decision, &state](bool committed) {
        if (committed && *result == policy::DecideResult::decided) {
          state.storage.get_ledger().record_approval_decision(id, is_approved, "webhook");
        }
      },
      store::OutageMode::fail_closed);
}

}  // namespace

void start_approval_webhook(ProxyState& state, const ConfigSnapshot& snapshot, const policy::Approval& approval,
                            const ToolCall& tool_call, const policy::ApprovalPolicy& approval_policy) {
  const nlohmann::ordered_json body{{"id", approval.id},
                                    {"team", approval.team},
                                    {"agent", approval.agent},
                                    {"user", approval.user},
                                    {"session", approval.session},
                                    {"run", approval.run},
                                    {"tool", tool_call.name},
                                    {"arguments", policy::format_display_arguments(tool_call)},
                                    {"time", format_time(approval.created_at)},
                                    {"expires_at", format_time(approval.created_at + approval_policy.expires)}};
  WebhookRequest request{
      .origin = snapshot.webhooks.at(approval_policy.webhook), .approval_id = approval.id, .body = dump_json(body)};
  const std::string& secret = approval_policy.secret.empty() ? snapshot.config->admin.token : approval_policy.secret;
  request.headers = {{"Content-Type", "application/json"},
                     {"X-Loopcurb-Signature", "sha256=" + compute_hmac_sha256_hex(secret, request.body)}};
  net::EventLoop::get_current().spawn(send_webhook_request(state, std::move(request)));
}

}  // namespace loopcurb::proxy
