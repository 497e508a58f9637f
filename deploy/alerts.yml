# Prometheus alert rules for the conditions that need a person. docs/how-to/monitor.md says how to load them.
# Every web process reports the same figures, so each rule takes the `max` of them and never their sum.
groups:
  - name: sayso
    rules:
      - alert: SaysoDown
        expr: absent(sayso_workers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Sayso process answers a scrape.
          description: Check the web processes, their database, and that the scrape's token is still valid.

      - alert: SaysoNoWorker
        expr: max by (job) (sayso_workers) == 0 and on (job) max by (job) (sayso_agent_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is alive.
          description: No hosted run moves until one is started. See /workers/.

      - alert: SaysoAgentHasNoWorker
        expr: max by (job, agent) (sayso_agent_workers) == 0 and max by (job, agent) (sayso_queue_depth) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Runs of {{ $labels.agent }} are due, and no worker has that agent.
          description: Start a worker that has it, or cancel them at /runs/?agent={{ $labels.agent }}&behaviour=due.

      - alert: SaysoUnknownOutcome
        expr: max by (job, agent) (sayso_approvals_pending{kind="outcome"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Nobody knows whether a write of {{ $labels.agent }} happened.
          description: It is not repeated until an operator says so, at /approvals/?show=outcomes.

      - alert: SaysoApprovalWaiting
        expr: max by (job, agent) (sayso_approval_oldest_seconds{kind!="outcome"}) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: An approval for {{ $labels.agent }} has waited {{ $value | humanizeDuration }}.
          description: See /approvals/?show=waiting&agent={{ $labels.agent }}.

      - alert: SaysoRunsPaused
        expr: max by (job, agent) (sayso_runs{state="paused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Runs of {{ $labels.agent }} are paused.
          description: Resume or cancel them at /runs/?agent={{ $labels.agent }}&state=paused.

      - alert: SaysoRunsStuck
        expr: max by (job, agent) (sayso_runs_stuck) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Runs of {{ $labels.agent }} are not moving.
          description: Workers are too few, or a call hangs. See /runs/?agent={{ $labels.agent }}&behaviour=stuck.

      - alert: SaysoBreakerOpen
        expr: max by (job, kind, name) (sayso_breaker_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} keeps failing, and its breaker is open.
          description: Its calls wait, or go to its fallback, until a trial call succeeds.

      - alert: SaysoHoldForgotten
        expr: max by (job, name) (sayso_held) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has been on hold for 4 hours."
          description: Its work waits until an operator releases it.

      - alert: SaysoRunsFailing
        expr: |
          max by (job, agent) (increase(sayso_runs_ended_total{outcome="failed"}[15m])) >= 3
          and
          max by (job, agent) (increase(sayso_runs_ended_total{outcome="failed"}[15m]))
            / sum by (job, agent) (max by (job, agent, outcome) (increase(sayso_runs_ended_total[15m]))) > 0.2
        labels: {severity: warning}
        annotations:
          summary: More than a fifth of the runs of {{ $labels.agent }} fail.
          description: See /runs/?agent={{ $labels.agent }}&state=failed&time=ended&since=15m.

      - alert: SaysoToolFailing
        expr: |
          sum by (job, tool) (max by (job, agent, tool) (increase(sayso_tool_errors_total[15m]))) >= 5
          and
          sum by (job, tool) (max by (job, agent, tool) (increase(sayso_tool_errors_total[15m])))
            / sum by (job, tool) (max by (job, agent, tool) (increase(sayso_tool_calls_total[15m]))) > 0.25
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tool }} gives more than one error in four calls."
          description: See /tools/{{ $labels.tool }}/.

      - alert: SaysoNotificationsFailing
        expr: max by (job) (sayso_destinations_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Notifications cannot be delivered, so people may not know that something waits for them.
          description: An admin can see why at /notifications/.

      - alert: SaysoFiguresBehind
        expr: max by (job) (sayso_figures_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The counters and charts are {{ $value | humanizeDuration }} behind.
          description: The alerts about failing runs and tools are late too. The processes' logs say why.
