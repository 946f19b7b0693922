# One team for each scenario.
listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0", token: "${ADMIN_TOKEN}"}

upstreams:
  openai: {url: "${PROVIDER_URL}"}
  anthropic: {url: "${PROVIDER_URL}"}
  gemini: {url: "${PROVIDER_URL}"}

defaults:
  run: {max_steps: 3, closing_message: "That is as far as this run may go."}

teams:
  open: {run: {max_steps: 25}}
  error: {run: {at_limit: error}}
  wrap_up: {run: {at_limit: wrap_up}}
  message: {run: {at_limit: message}}
  deny: {tools: {rules: [{match: refund, action: deny}]}}
  ask: {tools: {rules: [{match: refund, action: ask}]}}
