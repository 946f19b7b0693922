#pragma once

#include "proxy_state.hpp"

namespace loopcurb::proxy {

/// The entry point for each HTTP request on the proxy port: identifies the caller, reads the body, and passes the
/// request to the call pipeline or the state API.
net::Task<> serve_exchange(ProxyState& state, net::Exchange& exchange);

}  // namespace loopcurb::proxy
