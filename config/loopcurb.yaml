# loopcurb's config. Every key is optional; the values that are not commented out are the defaults.
# `loopcurb check FILE` validates it, and a running proxy reloads it automatically.
# "${NAME}" expands an environment variable. docs/configuration.md describes each key.

# Agents call http://127.0.0.1:8640/[t/TEAM/][a/AGENT/]UPSTREAM/<the provider's own path>
listen: 127.0.0.1:8640

# The console, the API, /metrics and the probes.
admin:
  listen: 127.0.0.1:8641
  # If token is unset, one is generated and stored in the file admin-token in the data dir.
  # token: "${LOOPCURB_ADMIN_TOKEN}"

# Budget periods follow this zone's calendar. Weeks start on Monday.
timezone: UTC

# To share budgets, rates and runs between proxies. Without it, all state is in the data dir.
# store:
#   url: redis://127.0.0.1:6379
#   on_outage: refuse  # or allow

# Omit this section to use the built-in upstreams: openai, anthropic, gemini, vertex, openrouter and others.
# Listing any upstream replaces all the built-in ones.
# upstreams:
#   openai:
#     api_key: "${OPENAI_API_KEY}"  # added by the proxy, so that agents never see it
#     rate: {requests_per_minute: 500, tokens_per_minute: 800000}
#     fallback: azure
#   azure:
#     url: https://example.openai.azure.com/openai
#     api_key: "${AZURE_OPENAI_API_KEY}"
#   anthropic: {}

# Dollars per million tokens, by model pattern. These override the built-in table.
# prices:
#   "my-model*": {input: 2, output: 10, cache_read: 0.2, max_output: 32000}

# A team or an agent may override any key of this section. The most specific value applies.
defaults:
  mode: enforce  # observe: only record what would have been refused or changed
  run:
    max_steps: 25
    # max_usd: 5
    # max_tokens: 2000000
    # max_duration: 10m
    at_limit: wrap_up  # ask the model to answer with what it has; or message, or error
    subagents: {max_steps: 15, max_count: 20, max_depth: 3}
    loops: {repeats: 5, action: report}  # or stop
  call:
    max_wait: 30s  # the maximum time in a queue
    # max_output_tokens: 8192
    # models: ["gpt-6*", "claude-*"]
  cache: auto  # add prompt-cache markers where they save money; or off
  tools:
    default: allow  # or deny, or ask
    # rules:  # the first matching rule applies
    #   - {match: "delete_*", action: deny}
    #   - {match: refund, args: {"/amount": {above: 100}}, action: ask}
  context:
    on_lost_state: report  # or restore, or error
    # max_tool_result_bytes: 200000

# Once teams are listed, calls under any other name are refused. Once any has keys, every call needs one.
# teams:
#   support:
#     keys: ["${SUPPORT_KEY}"]  # or the "sha256:..." that `loopcurb key` prints
#     budgets:
#       - {usd: 500, per: month}
#       - {usd: 2, per: day, each: user}
#     rate: {requests_per_minute: 120}
#     agents:
#       triage: {run: {max_steps: 12}, budgets: [{usd: 50, per: week}]}

# alerts:
#   webhook: https://hooks.example/spend
#   budget_thresholds: [0.8, 1.0]
