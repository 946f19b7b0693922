listen: "[::1]:9000"
admin: {listen: 127.0.0.1:9001, token: "${LOOPCURB_UNSET:-admin-token}"}
threads: 2
timezone: Asia/Tokyo
store: {url: "redis://user:password@127.0.0.1:6379/2", on_outage: allow}
ledger: {retention: 30d}
log: {format: json, level: warn}
drain_timeout: 45s
max_body_bytes: 8MiB
allowed_origins: ["https://*.example.com"]

x-rate: &rate {requests_per_minute: 500, tokens_per_minute: 800_000}

upstreams:
  openai:
    api_key: provider-key
    rate: {<<: *rate, concurrent_calls: 50}
    timeouts: {connect: 5s, idle: 1h30m, total: 12h}
    retries: 1
    fallback: second
    allow_unmetered: ["/v1/images/*"]
  second:
    url: https://acme.openai.azure.com/openai/
    profile: {auth_style: bearer, reports_cost: false, cache_ttl: 30m, regional_hosts: ["eu.*"]}

prices:
  "my-model*": {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5, cache_write_1h: 4, max_output: 32000}

defaults:
  mode: observe
  run:
    max_steps: 30
    max_tokens: 2000000
    max_usd: 5
    max_duration: 10m
    max_concurrent: 1
    idle_timeout: 5m
    at_limit: message
    closing_message: "Out of steps."
    subagents: {max_steps: 10, max_count: 4, max_depth: 2}
    loops: {repeats: 3, action: stop}
  call: {max_output_tokens: 8192, models: ["gpt-6*", "claude-*"], max_wait: 20s}
  cache: off
  tools:
    default: deny
    rules:
      - {match: create_ticket, users: ["trial-*"], action: deny}
      - match: refund
        args:
          /amount: {above: 100, below: 5000}
          /account: {equals: "007"}
          /options: {equals: {a: [1.5, true, null, x]}}
          /reason: {matches: "*damaged*"}
        action: ask
    max_offered: 20
    approval: {wait: 1m, expires: 2h, webhook: "https://approvals.example/hook", secret: signing-secret}
    audit_arguments: false
  context: {max_tool_result_bytes: 200000, on_lost_state: restore}

teams:
  support:
    keys: [support-key]
    budgets:
      - {usd: 500, per: month}
      - {tokens: 20000000, per: day}
      - {usd: 2.5, per: day, each: user}
    rate: *rate
    agents:
      triage: {keys: [triage-key], run: {max_steps: 12}, budgets: [{usd: 50, per: week}]}

alerts: {webhook: "https://hooks.example/spend", budget_thresholds: [1.0, 0.5]}
