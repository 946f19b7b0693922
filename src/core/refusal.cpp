#include "loopcurb/core/refusal.hpp"

namespace loopcurb {

int get_http_status(Reason reason) {
  switch (reason) {
    case Reason::bad_request: return 400;
    case Reason::unknown_key: return 401;
    case Reason::forbidden_origin: return 403;
    case Reason::unknown_team:
    case Reason::unknown_agent:
    case Reason::unknown_upstream: return 404;
    case Reason::too_large: return 413;
    case Reason::websocket: return 426;
    case Reason::rate_limit:
    case Reason::budget_held: return 429;
    case Reason::upstream_failed: return 502;
    case Reason::store_unavailable:
    case Reason::overloaded: return 503;
    case Reason::upstream_timeout: return 504;
    default: return 402;
  }
}

}  // namespace loopcurb
