# Prometheus rules for loopcurb. docs/alerts.md has a runbook for each alert.
groups:
  - name: loopcurb
    rules:
      - record: budget:loopcurb_used:ratio
        expr: |
          max by (team, agent, per, unit) (
            label_replace(loopcurb_budget_spent_usd / (loopcurb_budget_limit_usd > 0), "unit", "usd", "", "")
            or label_replace(loopcurb_budget_spent_tokens / (loopcurb_budget_limit_tokens > 0), "unit", "tokens", "", "")
          )
      - record: budget:loopcurb_at_limit:max
        expr: max by (team, agent, per, unit) (loopcurb_budget_exhausted) == 1 or budget:loopcurb_used:ratio >= 1
      - record: per:loopcurb_period_elapsed:ratio
        expr: |
          max by (per) (
            (time() - loopcurb_period_start_timestamp_seconds)
            / (loopcurb_period_end_timestamp_seconds - loopcurb_period_start_timestamp_seconds)
          )
      - record: model:loopcurb_cost_usd:rate5m
        expr: sum by (model) (rate(loopcurb_cost_usd_total[5m]))
      - record: model:loopcurb_tokens:rate5m
        expr: sum by (model) (rate(loopcurb_tokens_total[5m]))
      - record: agent:loopcurb_cache_hits:ratio_rate30m
        expr: |
          sum by (team, agent) (increase(loopcurb_tokens_total{kind="cache_read"}[30m]))
          / (sum by (team, agent) (increase(loopcurb_tokens_total{kind!="output"}[30m])) > 100000)

      - alert: LoopcurbBudgetNearLimit
        expr: budget:loopcurb_used:ratio >= 0.8 unless budget:loopcurb_at_limit:max
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.unit }} budget per {{ $labels.per }} of {{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} is {{ $value | humanizePercentage }} spent"
          runbook_url: docs/alerts.md#loopcurbbudgetnearlimit

      - alert: LoopcurbBudgetAtLimit
        expr: budget:loopcurb_at_limit:max
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.unit }} budget per {{ $labels.per }} of {{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} is at its limit, so calls are refused"
          runbook_url: docs/alerts.md#loopcurbbudgetatlimit

      - alert: LoopcurbBudgetOnCourseToRunOut
        expr: |
          budget:loopcurb_used:ratio{per!="hour"} / on (per) group_left () (per:loopcurb_period_elapsed:ratio > 0.1) > 1
          unless budget:loopcurb_at_limit:max
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.unit }} budget per {{ $labels.per }} of {{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} will be exhausted before its period ends at the current rate"
          runbook_url: docs/alerts.md#loopcurbbudgetoncoursetorunout

      - alert: LoopcurbSpendFarAboveNormal
        expr: |
          model:loopcurb_cost_usd:rate5m
            > 5 * avg_over_time(model:loopcurb_cost_usd:rate5m[1d] offset 30m)
          and model:loopcurb_cost_usd:rate5m * 3600 > 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Spend on {{ $labels.model }} is over five times the last day's mean"
          runbook_url: docs/alerts.md#loopcurbspendfarabovenormal

      - alert: LoopcurbTokensFarAboveNormal
        expr: |
          model:loopcurb_tokens:rate5m
            > 5 * avg_over_time(model:loopcurb_tokens:rate5m[1d] offset 30m)
          and model:loopcurb_tokens:rate5m * 3600 > 2000000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Tokens on {{ $labels.model }} are over five times the last day's mean"
          runbook_url: docs/alerts.md#loopcurbtokensfarabovenormal

      - alert: LoopcurbManyRunsAtCeiling
        expr: |
          (sum by (team, agent) (increase(loopcurb_run_limits_total{reason="max_steps"}[30m])) >= 5)
          / sum by (team, agent) (increase(loopcurb_runs_total[30m])) > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Many runs of {{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} reach the step ceiling, which indicates a problem with its prompt or tools"
          runbook_url: docs/alerts.md#loopcurbmanyrunsatceiling

      - alert: LoopcurbLoops
        expr: sum by (team, agent) (increase(loopcurb_loops_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} repeats the same tool calls with the same results"
          runbook_url: docs/alerts.md#loopcurbloops

      - alert: LoopcurbCacheHitRateFalling
        expr: |
          agent:loopcurb_cache_hits:ratio_rate30m
          < 0.5 * (avg_over_time(agent:loopcurb_cache_hits:ratio_rate30m[1d] offset 1h) > 0.3)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The cache hit rate of {{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} is under half of the last day's"
          runbook_url: docs/alerts.md#loopcurbcachehitratefalling

      - alert: LoopcurbFactsLost
        expr: sum by (team, agent) (increase(loopcurb_lost_facts_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.team }}{{ with $labels.agent }}/{{ . }}{{ end }} lost facts of its session from its context"
          runbook_url: docs/alerts.md#loopcurbfactslost

      - alert: LoopcurbProviderErrors
        expr: |
          (sum by (upstream) (increase(loopcurb_calls_total{outcome=~"provider_error|failed"}[10m])) >= 5)
          / sum by (upstream) (increase(loopcurb_calls_total{outcome=~"ok|provider_error|failed"}[10m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.upstream }} fail"
          runbook_url: docs/alerts.md#loopcurbprovidererrors

      - alert: LoopcurbQueueBackingUp
        expr: |
          sum by (job) (loopcurb_queued_calls) > 10
          or histogram_quantile(0.9, sum by (job, le) (rate(loopcurb_queue_wait_seconds_bucket[5m]))) > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Calls are accumulating in the queue of a rate limit or a budget"
          runbook_url: docs/alerts.md#loopcurbqueuebackingup

      - alert: LoopcurbApprovalsWaiting
        expr: max by (job) (loopcurb_open_approvals) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Tool calls have been waiting for approval for 15 minutes"
          runbook_url: docs/alerts.md#loopcurbapprovalswaiting

      - alert: LoopcurbUnpricedCalls
        expr: sum by (upstream, model) (increase(loopcurb_unpriced_calls_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.upstream }} has no price"
          runbook_url: docs/alerts.md#loopcurbunpricedcalls

      - alert: LoopcurbReloadFailed
        expr: loopcurb_config_last_reload_successful == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not load its new config and runs the old one"
          runbook_url: docs/alerts.md#loopcurbreloadfailed

      - alert: LoopcurbStoreTrouble
        expr: loopcurb_store_healthy == 0 or loopcurb_ledger_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store or write its ledger"
          runbook_url: docs/alerts.md#loopcurbstoretrouble

      - alert: LoopcurbDown
        expr: up{job=~".*loopcurb.*"} == 0 or absent(loopcurb_build_info) unless on () up{job=~".*loopcurb.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "loopcurb is down{{ with $labels.instance }} on {{ . }}{{ end }}"
          runbook_url: docs/alerts.md#loopcurbdown
