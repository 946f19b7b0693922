#include "loopcurb/sim/provider.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <stdexcept>

#include "loopcurb/net/server.hpp"
#include "provider/backend.hpp"

namespace loopcurb::sim {

NanoUsd Prices::compute_cost(const Usage& usage) const {
  return (usage.input - usage.cache_read - usage.cache_write) * input + usage.cache_read * cache_read +
         (usage.cache_write - usage.cache_write_1h) * cache_write + usage.cache_write_1h * cache_write_1h +
         usage.output * output;
}

std::string Prices::format_yaml() const {
  const auto format_per_million = [](NanoUsd price) { return format_usd(price * 1'000'000); };
  return fmt::format("{{input: {}, output: {}, cache_read: {}, cache_write: {}, cache_write_1h: {}, max_output: {}}}",
                     format_per_million(input), format_per_million(output), format_per_million(cache_read),
                     format_per_million(cache_write), format_per_million(cache_write_1h), max_output_tokens);
}

class Provider::Impl {
 public:
  explicit Impl(ProviderOptions provider_options)
      : options(std::move(provider_options)), script(std::make_shared<Script>(options.script)) {
    const std::array loops{&loop_};
    auto listen_result =
        net::Server::listen({.port = options.port, .cert_file = options.cert_file, .key_file = options.key_file}, loops,
                            [this](net::Exchange& exchange) { return handle_exchange(exchange); });
    if (!listen_result) throw std::runtime_error(listen_result.error());
    server_ = std::move(*listen_result);
    port = server_->get_port();
    url = fmt::format("{}://127.0.0.1:{}", options.cert_file.empty() ? "http" : "https", port);
  }

  const ProviderOptions options;
  std::uint16_t port = 0;
  std::string url;

  std::mutex mutex;  // guards the next five members
  std::condition_variable changed;
  ProviderStats stats;
  std::deque<Request> requests;
  std::shared_ptr<const Script> script;
  std::list<net::AsyncEvent> stalled_events;

 private:
  static constexpr std::size_t kMaxBodyBytes = std::size_t{256} << 20U;
  static constexpr std::size_t kMaxRecordedBytes = std::size_t{256} << 20U;

  /// The state of one response that is being sent.
  struct Transfer {
    net::Exchange& exchange;
    PreparedResponse response;
    net::AsyncEvent wake_event{};
    std::size_t sent_count = 0;  // events
  };

  void update_state(const auto& change) {
    const std::scoped_lock lock(mutex);
    change();
    changed.notify_all();
  }

  net::Task<> handle_exchange(net::Exchange& exchange) {
    Call call{{.target = std::string(exchange.get_target()), .headers = exchange.get_headers()}};
    const auto read_result = co_await exchange.read_body(call.body, kMaxBodyBytes);
    if (!read_result) co_return;
    if (call.target.ends_with("/sim/counts")) {
      const PreparedResponse stats_response = make_stats_response();
      co_await exchange.send_response(200, stats_response.plan.headers, stats_response.events.front());
      co_return;
    }

    Transfer transfer{exchange, prepare_response(exchange.get_method(), std::move(call))};
    exchange.release_body();
    exchange.set_disconnect_callback([wake_event = transfer.wake_event] { wake_event.notify(); });
    const bool is_client_connected = co_await send_response(transfer);
    bill_transfer(transfer, transfer.sent_count);
    update_state([&] {
      --stats.open_count;
      if (!is_client_connected) ++stats.disconnect_count;
    });
  }

  PreparedResponse make_stats_response() {
    const std::scoped_lock lock(mutex);
    return Backend::make_stats_response(stats);
  }

  PreparedResponse prepare_response(std::string_view method, Call call) {
    std::shared_ptr<const Script> current_script;
    update_state([&] { current_script = script; });
    PreparedResponse response = backend_.handle_request(method, call, *current_script);
    update_state([&] {
      ++stats.request_count;
      stats.max_open_count = std::max(stats.max_open_count, ++stats.open_count);
      if (response.usage) ++stats.billed_count;
      if (response.rate_limited) ++stats.rate_limited_count;
      if (!response.validation_error.empty()) {
        ++stats.invalid_count;
        stats.last_validation_error = response.validation_error;
      }
      if (!options.lenient) record_request(std::move(call));
    });
    return response;
  }

  void record_request(Request&& request) {
    const auto get_size = [](const Request& recorded) {
      return recorded.body.size() + estimate_memory_bytes(recorded.prompt);
    };
    recorded_bytes_ += get_size(request);
    requests.push_back(std::move(request));
    while (requests.size() > options.max_recorded_requests || recorded_bytes_ > kMaxRecordedBytes) {
      recorded_bytes_ -= get_size(requests.front());
      requests.pop_front();
    }
  }

  /// Bills the call; later invocations do nothing. A buffered response is billed in full even if the client
  /// disconnected.
  void bill_transfer(Transfer& transfer, std::size_t events_sent) {
    std::optional<Usage> usage = std::exchange(transfer.response.usage, std::nullopt);
    if (!usage) return;
    if (transfer.response.stream) {
      usage->output = usage->output * static_cast<std::int64_t>(events_sent) / std::ssize(transfer.response.events);
      usage->reasoning = std::min(usage->reasoning, usage->output);
    }
    update_state([&] {
      stats.usage += *usage;
      stats.billed_cost += options.prices.compute_cost(*usage);
    });
  }

  /// Returns false if the client disconnected before the response ended.
  net::Task<bool> send_response(Transfer& transfer) {
    PreparedResponse& response = transfer.response;
    const ResponsePlan& plan = response.plan;
    std::optional<std::uint64_t> length;
    if (!response.stream) {
      const std::string body = std::move(response.events.front());
      length = body.size();
      response.events = {body.substr(0, body.size() / 2), body.substr(body.size() / 2)};
    }

    const std::size_t total_count = response.events.size();
    const auto has_reached = [&](std::optional<int> event_count) {
      return event_count && std::cmp_equal(*event_count, transfer.sent_count);
    };
    Duration delay = plan.delay;
    while (true) {
      if (delay > Duration::zero()) co_await transfer.wake_event.wait(delay);
      if (has_reached(plan.stall_after)) co_await wait_for_resume(transfer);
      if (transfer.exchange.is_disconnected()) co_return false;
      if (has_reached(plan.disconnect_after)) co_return true;
      if (transfer.sent_count == 0) transfer.exchange.begin_response(plan.status, plan.headers, length);
      delay = response.stream ? plan.event_interval : Duration::zero();

      std::string chunk = response.events[transfer.sent_count++];
      while (delay == Duration::zero() && transfer.sent_count < total_count && !has_reached(plan.stall_after) &&
             !has_reached(plan.disconnect_after)) {
        chunk += response.events[transfer.sent_count++];
      }
      if (transfer.sent_count == total_count) {
        bill_transfer(transfer, total_count);
        co_return co_await transfer.exchange.finish_response(chunk);
      }
      const bool written = co_await transfer.exchange.write(chunk);
      if (!written) co_return false;
    }
  }

  net::Task<> wait_for_resume(Transfer& transfer) {
    std::list<net::AsyncEvent>::iterator position;
    update_state([&] {
      position = stalled_events.insert(stalled_events.end(), transfer.wake_event);
      ++stats.stalled_count;
    });
    if (!transfer.exchange.is_disconnected()) co_await transfer.wake_event.wait(std::chrono::hours(1));
    update_state([&] {
      stalled_events.erase(position);
      --stats.stalled_count;
    });
  }

  std::size_t recorded_bytes_ = 0;
  Backend backend_{options};
  net::EventLoop loop_;
  std::unique_ptr<net::Server> server_;
};

Provider::Provider(ProviderOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Provider::~Provider() = default;

const std::string& Provider::get_url() const { return impl_->url; }

std::uint16_t Provider::get_port() const { return impl_->port; }

std::string Provider::make_config(std::string_view upstream_options) const {
  std::string text = "upstreams:\n";
  for (const std::string_view upstream : {"openai", "anthropic", "gemini"}) {
    text += fmt::format("  {}: {{url: \"{}\"{}{}}}\n", upstream, get_url(), upstream_options.empty() ? "" : ", ",
                        upstream_options);
  }
  return text + fmt::format("prices:\n  \"*\": {}\n", impl_->options.prices.format_yaml());
}

ProviderStats Provider::get_stats() const {
  const std::scoped_lock lock(impl_->mutex);
  return impl_->stats;
}

std::vector<Request> Provider::get_requests() const {
  const std::scoped_lock lock(impl_->mutex);
  return {impl_->requests.begin(), impl_->requests.end()};
}

bool Provider::wait_until(const std::function<bool(const ProviderStats&)>& condition, Duration timeout) const {
  std::unique_lock lock(impl_->mutex);
  return impl_->changed.wait_for(lock, timeout, [&] { return condition(impl_->stats); });
}

void Provider::set_script(Script script) {
  const std::scoped_lock lock(impl_->mutex);
  impl_->script = std::make_shared<Script>(std::move(script));
}

void Provider::resume_stalled() {
  const std::scoped_lock lock(impl_->mutex);
  for (const net::AsyncEvent& event : impl_->stalled_events) event.notify();
}

}  // namespace loopcurb::sim
