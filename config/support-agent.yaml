# A support agent: short runs with a person waiting, and tools with side effects.
#   OPENAI_BASE_URL=http://127.0.0.1:8640/t/support/openai/v1
teams:
  support:
    budgets:
      - {usd: 500, per: month}
      - {usd: 2, per: day, each: user}  # send X-Loopcurb-User, or all calls share one budget
    run:
      max_steps: 12
      max_usd: 1
      max_duration: 5m
      loops: {repeats: 3, action: stop}
      closing_message: "I could not finish this. Please ask for a person if you still need help."
    call:
      max_output_tokens: 4096
    tools:
      rules:
        - {match: "refund*", args: {"/amount": {above: 100}}, action: ask}
      approval: {wait: 0s}  # respond at once; the approval stays pending for an operator
