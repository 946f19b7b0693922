# A coding agent: hundreds of steps are normal, so max_usd and loop detection are the main limits.
#   ANTHROPIC_BASE_URL=http://127.0.0.1:8640/t/coding/anthropic
teams:
  coding:
    budgets:
      - {usd: 150, per: day}
    run:
      max_steps: 400
      max_usd: 50  # each open call holds the cost of its maximum output, so allow for parallel sub-agents
      max_duration: 3h
      idle_timeout: 1h  # a build or a permission prompt can delay the next call
      subagents: {max_steps: 150, max_count: 40, max_depth: 3}
      loops: {repeats: 8, action: stop}
    call:
      max_wait: 50s
