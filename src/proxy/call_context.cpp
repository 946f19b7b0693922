#include "call_context.hpp"

namespace loopcurb::proxy {

CallContext::CallContext(ProxyState& proxy_state)
    : state(proxy_state), snapshot(state.get_snapshot()), start_time(state.clock()), id(generate_call_id(start_time)) {
  ++state.open_call_count;
}

CallContext::~CallContext() { --state.open_call_count; }

void CallContext::cancel() {
  is_cancelled_ = true;
  if (upstream_exchange_) upstream_exchange_->cancel();
  if (wake_event_) wake_event_->notify();
}

net::ClientExchange& CallContext::create_upstream_exchange(std::shared_ptr<const net::Origin> origin) {
  upstream_exchange_.emplace(std::move(origin));
  if (is_cancelled_) upstream_exchange_->cancel();
  return *upstream_exchange_;
}

const net::AsyncEvent& CallContext::get_wake_event() { return wake_event_ ? *wake_event_ : wake_event_.emplace(); }

net::Task<> CallContext::wait_for_event(Duration timeout) {
  if (is_cancelled_ || timeout <= Duration{}) co_return;
  if (!wake_event_) wake_event_.emplace();
  const ScopedWaitTimer timer(stats);
  co_await wake_event_->wait(timeout);
}

}  // namespace loopcurb::proxy
