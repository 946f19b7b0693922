# Run with `promtool test rules`. Each alert has a case in which it fires and a similar case in which it does not.
rule_files: [../../dashboards/alerts.yml]
evaluation_interval: 1m

tests:
  - name: budget alerts fire once for two replicas, at 80% and at the first refusal below the limit
    interval: 1m
    input_series:
      - series: 'loopcurb_budget_limit_usd{team="a", per="day", instance="1"}'
        values: 100x30
      - series: 'loopcurb_budget_limit_usd{team="a", per="day", instance="2"}'
        values: 100x30
      - series: 'loopcurb_budget_spent_usd{team="a", per="day", instance="1"}'
        values: 79x9 85x9 99x10
      - series: 'loopcurb_budget_spent_usd{team="a", per="day", instance="2"}'
        values: 79x9 85x9 99x10
      - series: 'loopcurb_budget_exhausted{team="a", per="day", instance="1", unit="usd"}'
        values: 0x24 1x5
    alert_rule_test:
      - { alertname: LoopcurbBudgetNearLimit, eval_time: 5m, exp_alerts: [] }
      - alertname: LoopcurbBudgetNearLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, team: a, per: day, unit: usd }
            exp_annotations:
              summary: The usd budget per day of a is 85% spent
              runbook_url: docs/alerts.md#loopcurbbudgetnearlimit
      - { alertname: LoopcurbBudgetAtLimit, eval_time: 22m, exp_alerts: [] }
      - alertname: LoopcurbBudgetAtLimit
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: critical, team: a, per: day, unit: usd }
            exp_annotations:
              summary: The usd budget per day of a is at its limit, so calls are refused
              runbook_url: docs/alerts.md#loopcurbbudgetatlimit
      - { alertname: LoopcurbBudgetNearLimit, eval_time: 26m, exp_alerts: [] }

  - name: the forecast alert fires at twice the sustainable spend rate, and not just below that rate
    interval: 1m
    input_series:
      - series: 'loopcurb_period_start_timestamp_seconds{per="day"}'
        values: 0x200
      - series: 'loopcurb_period_end_timestamp_seconds{per="day"}'
        values: 86400x200
      - series: 'loopcurb_budget_limit_tokens{team="a", agent="fast", per="day"}'
        values: 1440x200
      - series: 'loopcurb_budget_spent_tokens{team="a", agent="fast", per="day"}'
        values: 0+2x200
      - series: 'loopcurb_budget_limit_tokens{team="a", agent="slow", per="day"}'
        values: 1500x200
      - series: 'loopcurb_budget_spent_tokens{team="a", agent="slow", per="day"}'
        values: 0+1x200
    alert_rule_test:
      - { alertname: LoopcurbBudgetOnCourseToRunOut, eval_time: 1h, exp_alerts: [] }
      - alertname: LoopcurbBudgetOnCourseToRunOut
        eval_time: 3h
        exp_alerts:
          - exp_labels: { severity: warning, team: a, agent: fast, per: day, unit: tokens }
            exp_annotations:
              summary: The tokens budget per day of a/fast will be exhausted before its period ends at the current rate
              runbook_url: docs/alerts.md#loopcurbbudgetoncoursetorunout

  - name: spike alerts fire on a tenfold increase, except below the minimum volume
    interval: 1m
    input_series:
      - series: 'loopcurb_cost_usd_total{model="big"}'
        values: 0+1x120 130+10x30
      - series: 'loopcurb_tokens_total{model="big"}'
        values: 0+100000x120 13000000+1000000x30
      - series: 'loopcurb_cost_usd_total{model="tiny"}'
        values: 0+0.001x120 0.13+0.01x30
      - series: 'loopcurb_tokens_total{model="tiny"}'
        values: 0+100x120 13000+1000x30
    alert_rule_test:
      - { alertname: LoopcurbSpendFarAboveNormal, eval_time: 20m, exp_alerts: [] }
      - { alertname: LoopcurbSpendFarAboveNormal, eval_time: 2h, exp_alerts: [] }
      - { alertname: LoopcurbTokensFarAboveNormal, eval_time: 2h, exp_alerts: [] }
      - alertname: LoopcurbSpendFarAboveNormal
        eval_time: 135m
        exp_alerts:
          - exp_labels: { severity: warning, model: big }
            exp_annotations:
              summary: Spend on big is over five times the last day's mean
              runbook_url: docs/alerts.md#loopcurbspendfarabovenormal
      - alertname: LoopcurbTokensFarAboveNormal
        eval_time: 135m
        exp_alerts:
          - exp_labels: { severity: warning, model: big }
            exp_annotations:
              summary: Tokens on big are over five times the last day's mean
              runbook_url: docs/alerts.md#loopcurbtokensfarabovenormal

  - name: the ceiling alert fires when 50% of runs reach max_steps, and not at 10%
    interval: 1m
    input_series:
      - series: 'loopcurb_runs_total{team="a", agent="b"}'
        values: 0+10x80
      - series: 'loopcurb_run_limits_total{team="a", agent="b", reason="max_steps"}'
        values: 0+1x40 45+5x39
    alert_rule_test:
      - { alertname: LoopcurbManyRunsAtCeiling, eval_time: 40m, exp_alerts: [] }
      - alertname: LoopcurbManyRunsAtCeiling
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, team: a, agent: b }
            exp_annotations:
              summary: Many runs of a/b reach the step ceiling, which indicates a problem with its prompt or tools
              runbook_url: docs/alerts.md#loopcurbmanyrunsatceiling

  - name: loop, lost fact and unpriced call alerts fire on the first event and resolve after their window
    interval: 1m
    input_series:
      - series: 'loopcurb_loops_total{team="a"}'
        values: 0x5 1x50
      - series: 'loopcurb_lost_facts_total{team="a"}'
        values: 0x5 1x50
      - series: 'loopcurb_unpriced_calls_total{upstream="openai", model="new"}'
        values: 0x5 1x50
    alert_rule_test:
      - alertname: LoopcurbLoops
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, team: a }
            exp_annotations:
              summary: a repeats the same tool calls with the same results
              runbook_url: docs/alerts.md#loopcurbloops
      - alertname: LoopcurbFactsLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, team: a }
            exp_annotations:
              summary: a lost facts of its session from its context
              runbook_url: docs/alerts.md#loopcurbfactslost
      - alertname: LoopcurbUnpricedCalls
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, upstream: openai, model: new }
            exp_annotations:
              summary: new on openai has no price
              runbook_url: docs/alerts.md#loopcurbunpricedcalls
      - { alertname: LoopcurbLoops, eval_time: 50m, exp_alerts: [] }
      - { alertname: LoopcurbFactsLost, eval_time: 50m, exp_alerts: [] }
      - { alertname: LoopcurbUnpricedCalls, eval_time: 50m, exp_alerts: [] }

  - name: the cache alert fires when cache reads stop, and not for an agent without any
    interval: 1m
    input_series:
      - series: 'loopcurb_tokens_total{team="a", agent="b", kind="cache_read"}'
        values: 0+80000x120 9600000x60
      - series: 'loopcurb_tokens_total{team="a", agent="b", kind="input"}'
        values: 0+20000x120 2500000+100000x60
      - series: 'loopcurb_tokens_total{team="a", agent="never", kind="cache_read"}'
        values: 0x180
      - series: 'loopcurb_tokens_total{team="a", agent="never", kind="input"}'
        values: 0+100000x180
    alert_rule_test:
      - { alertname: LoopcurbCacheHitRateFalling, eval_time: 2h, exp_alerts: [] }
      - alertname: LoopcurbCacheHitRateFalling
        eval_time: 165m
        exp_alerts:
          - exp_labels: { severity: warning, team: a, agent: b }
            exp_annotations:
              summary: The cache hit rate of a/b is under half of the last day's
              runbook_url: docs/alerts.md#loopcurbcachehitratefalling

  - name: the provider alert fires at one error in three calls, not at 1%, and ignores refusals
    interval: 1m
    input_series:
      - series: 'loopcurb_calls_total{upstream="openai", outcome="ok"}'
        values: 0+100x40
      - series: 'loopcurb_calls_total{upstream="openai", outcome="refused"}'
        values: 0+500x40
      - series: 'loopcurb_calls_total{upstream="openai", outcome="provider_error"}'
        values: 0+1x20 70+50x19
    alert_rule_test:
      - { alertname: LoopcurbProviderErrors, eval_time: 20m, exp_alerts: [] }
      - alertname: LoopcurbProviderErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, upstream: openai }
            exp_annotations:
              summary: Over a tenth of the calls to openai fail
              runbook_url: docs/alerts.md#loopcurbprovidererrors

  - name: queue and approval alerts fire on sustained waits, and not on short ones
    interval: 1m
    input_series:
      - series: 'loopcurb_queued_calls{job="loopcurb", instance="one"}'
        values: 50x2 0x10 50x30
      - series: 'loopcurb_open_approvals{job="loopcurb", instance="one"}'
        values: 1x5 0x5 1x30
      - series: 'loopcurb_open_approvals{job="loopcurb", instance="two"}'
        values: 1x5 0x5 1x30
    alert_rule_test:
      - { alertname: LoopcurbQueueBackingUp, eval_time: 2m, exp_alerts: [] }
      - alertname: LoopcurbQueueBackingUp
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, job: loopcurb }
            exp_annotations:
              summary: Calls are accumulating in the queue of a rate limit or a budget
              runbook_url: docs/alerts.md#loopcurbqueuebackingup
      - { alertname: LoopcurbApprovalsWaiting, eval_time: 5m, exp_alerts: [] }
      - alertname: LoopcurbApprovalsWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: loopcurb }
            exp_annotations:
              summary: Tool calls have been waiting for approval for 15 minutes
              runbook_url: docs/alerts.md#loopcurbapprovalswaiting

  - name: the queue alert fires on long wait times with a short queue
    interval: 1m
    input_series:
      - series: 'loopcurb_queue_wait_seconds_bucket{job="loopcurb", le="10"}'
        values: 0x10
      - series: 'loopcurb_queue_wait_seconds_bucket{job="loopcurb", le="30"}'
        values: 0+2x10
      - series: 'loopcurb_queue_wait_seconds_bucket{job="loopcurb", le="+Inf"}'
        values: 0+2x10
    alert_rule_test:
      - alertname: LoopcurbQueueBackingUp
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: loopcurb }
            exp_annotations:
              summary: Calls are accumulating in the queue of a rate limit or a budget
              runbook_url: docs/alerts.md#loopcurbqueuebackingup

  - name: alerts fire on reload, store and ledger failures
    interval: 1m
    input_series:
      - series: 'loopcurb_config_last_reload_successful{job="loopcurb", instance="one"}'
        values: 1x5 0x25
      - series: 'loopcurb_store_healthy{job="loopcurb", instance="one"}'
        values: 1x10 0x5 1x15
      - series: 'loopcurb_ledger_healthy{job="loopcurb", instance="one"}'
        values: 1x20 0x10
    alert_rule_test:
      - { alertname: LoopcurbReloadFailed, eval_time: 5m, exp_alerts: [] }
      - alertname: LoopcurbReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: loopcurb, instance: one }
            exp_annotations:
              summary: one could not load its new config and runs the old one
              runbook_url: docs/alerts.md#loopcurbreloadfailed
      - { alertname: LoopcurbStoreTrouble, eval_time: 10m, exp_alerts: [] }
      - alertname: LoopcurbStoreTrouble
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: critical, job: loopcurb, instance: one }
            exp_annotations:
              summary: one cannot reach its store or write its ledger
              runbook_url: docs/alerts.md#loopcurbstoretrouble
      - { alertname: LoopcurbStoreTrouble, eval_time: 19m, exp_alerts: [] }
      - alertname: LoopcurbStoreTrouble
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, job: loopcurb, instance: one }
            exp_annotations:
              summary: one cannot reach its store or write its ledger
              runbook_url: docs/alerts.md#loopcurbstoretrouble

  - name: the down alert fires when a scrape fails and when the target is removed
    interval: 1m
    input_series:
      - series: 'up{job="loopcurb", instance="one"}'
        values: 1x5 0x9 stale
      - series: 'loopcurb_build_info{job="loopcurb", instance="one"}'
        values: 1x5 stale
    alert_rule_test:
      - { alertname: LoopcurbDown, eval_time: 5m, exp_alerts: [] }
      - alertname: LoopcurbDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: loopcurb, instance: one }
            exp_annotations:
              summary: loopcurb is down on one
              runbook_url: docs/alerts.md#loopcurbdown
      - alertname: LoopcurbDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: loopcurb is down
              runbook_url: docs/alerts.md#loopcurbdown
