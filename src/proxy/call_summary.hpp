#pragma once

#include <optional>
#include <span>
#include <variant>

#include "settlement.hpp"

namespace loopcurb::proxy {

/// The ways in which a call can end, from the client's point of view.
namespace ending {

/// Not ended: the call is about to be forwarded, and a crash would charge its hold.
struct Open {};
struct Refused {
  int status;
  Reason reason;
};
/// With the closing message, in place of the model's response.
struct RespondedLocally {};
struct Replayed {
  int status;
};
struct Relayed {
  int status;
  bool is_provider_error;
};
/// The upstream exchange failed, or was cancelled because the client disconnected.
struct Failed {
  net::NetworkError::Kind kind;
  std::optional<int> sent_status{};  // if the client already has a response head
};
/// The pipeline was left without a response, after a disconnect or an exception.
struct Abandoned {
  bool is_disconnected;
};

}  // namespace ending

using CallEnding = std::variant<ending::Open, ending::Refused, ending::RespondedLocally, ending::Replayed,
                                ending::Relayed, ending::Failed, ending::Abandoned>;

/// What the tool gate did with a response's tool calls.
struct ToolGateSummary {
  std::span<const ToolAudit> audits{};
  Reason reason = Reason::none;    // why a call was withheld
  Reason observed = Reason::none;  // why one would have been without `mode: observe`
};

/// The effects of the first retrieval of a finished background response.
struct BackgroundCompletion {
  policy::RunPosition position{};  // of the call that created the response, without its step
  RunOutcome run_outcome{};
  /// The ledger entry of the response's hold, with its charge. Empty unless this process held it.
  std::optional<CallRecord> ledger_entry{};
};

/// The results of all the phases that a call has passed. It owns none of them.
struct CallSummary {
  const Admission& admission;
  CallEnding ending;
  const Settlement* settlement = nullptr;  // null if the call had no hold
  ToolGateSummary tool_gate{};
  const BackgroundCompletion* background = nullptr;

  const policy::RunPosition& get_position() const {
    return background != nullptr ? background->position : admission.decision.position;
  }
};

}  // namespace loopcurb::proxy
