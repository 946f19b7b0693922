# PROVIDER_URL is replaced with the address of the mock provider.
listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0"}
alerts: {webhook: PROVIDER_URL/alerts, budget_thresholds: [0.8]}
prices:
  "fixture-*": {input: 2, output: 10, cache_read: 0.2, max_output: 1000}
upstreams:
  openai: {url: PROVIDER_URL, retries: 0, allow_unmetered: ["/v1/images/*"]}
  limited: {url: PROVIDER_URL, rate: {tokens_per_minute: 300}}
defaults:
  call: {max_wait: 0s}
  cache: "off"
teams:
  support:
    budgets:
      - {usd: 50, per: month}
      - {tokens: 5000000, per: week}
      - {usd: 5, per: day, each: user}
    agents:
      triage: {budgets: [{usd: 10, per: hour}], run: {max_usd: 4, max_tokens: 900000}}
      refunds:
        tools:
          rules: [{match: refund, action: ask}, {match: delete_account, action: deny}]
          approval: {wait: 0s}
      research: {context: {on_lost_state: restore}}
      serial: {run: {max_concurrent: 1}}
      single-step: {run: {max_steps: 1, at_limit: message}}
      legacy: {}
      poller: {rate: {requests_per_minute: 1}}
  batch:
    rate: {tokens_per_minute: 200, concurrent_calls: 2}
    agents:
      indexer: {rate: {tokens_per_minute: 100}}
      exporter: {}
  sales: {budgets: [{tokens: 4000, per: day}]}
  trial: {budgets: [{tokens: 3000, per: day}]}
