# Give each service a job name with "bayesd" in it. Point runbook_url at your copy of the docs.
groups:
  - name: bayesd
    rules:
      - alert: BayesdDown
        expr: >-
          max by (job) (bayesd_ready or 0 * up{job=~".*bayesd.*"} or 0 * max_over_time(up{job=~".*bayesd.*"}[1d])) == 0
          or label_replace(absent(max_over_time(up{job=~".*bayesd.*"}[1d])), "job", "bayesd", "", "")
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica is predicting
          description: "No replica of {{ $labels.job }} is up and ready."
          runbook_url: docs/operations.md#bayesddown

      - alert: BayesdStalled
        expr: >-
          sum by (job, instance) (bayesd_consumer_lag_records) > 0
          and on (job, instance) time() - bayesd_last_commit_timestamp_seconds > 300
          or bayesd_failed_commits >= 3
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica has work and commits nothing
          description: "{{ $labels.instance }} has a backlog and no commit in five minutes, or its commits keep failing."
          runbook_url: docs/operations.md#bayesdstalled

      - alert: BayesdHeldBack
        expr: >-
          sum by (job) (bayesd_held_back_partitions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A producer's open transaction holds back an input
          description: "{{ $labels.job }} can't read the newest events of an input until their producer commits."
          runbook_url: docs/operations.md#bayesdheldback

      - alert: BayesdLagging
        expr: >-
          sum by (job) (bayesd_consumer_lag_records)
          > 1000 + 60 * sum by (job) (rate(bayesd_events_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backlog is over a minute's work
          description: "{{ $labels.job }} has been more than a minute behind for 15 minutes."
          runbook_url: docs/operations.md#bayesdlagging

      - alert: BayesdDeadLetters
        expr: >-
          sum by (job, reason) (rate(bayesd_dead_letters_total{reason!="unmatched_label"}[10m]))
          > on (job) group_left 0.01 * sum by (job) (rate(bayesd_events_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events are dead letters
          description: "{{ $labels.job }} is rejecting events as {{ $labels.reason }}."
          runbook_url: docs/operations.md#bayesddeadletters

      - alert: BayesdAccuracyDropped
        expr: >-
          sum by (job) (rate(bayesd_scored_correct_total[30m])) / sum by (job) (rate(bayesd_scored_total[30m]))
          < sum by (job) (rate(bayesd_scored_correct_total[1d])) / sum by (job) (rate(bayesd_scored_total[1d])) - 0.05
          and sum by (job) (increase(bayesd_scored_total[30m])) > 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Accuracy is five points under the day's
          description: "{{ $labels.job }} is less accurate in the last half hour than over the last day."
          runbook_url: docs/operations.md#bayesdaccuracydropped

      - alert: BayesdDrift
        expr: >-
          sum by (job, signal, feature) (increase(bayesd_drift_alarms_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: The stream has changed
          description: "{{ $labels.job }} saw a change: {{ $labels.signal }} {{ $labels.feature }}"
          runbook_url: docs/operations.md#bayesddrift

      - alert: BayesdUnmatchedLabels
        expr: >-
          sum by (job) (rate(bayesd_late_labels_total{result="unmatched"}[1h]))
          > 0.05 * sum by (job) (rate(bayesd_late_labels_total[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of late labels find no event
          description: "{{ $labels.job }} gets labels whose events it doesn't hold."
          runbook_url: docs/operations.md#bayesdunmatchedlabels

      - alert: BayesdLabelsWaiting
        expr: >-
          sum by (job) (min_over_time(bayesd_waiting_labels[5m]))
          - sum by (job) (max_over_time(bayesd_waiting_labels[5m] offset 1h) or 0 * bayesd_waiting_labels)
          > 10 + 0.05 * sum by (job) (increase(bayesd_late_labels_total[1h]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Late labels are waiting for events that haven't come
          description: "{{ $labels.job }} gets labels whose ids match no event."
          runbook_url: docs/operations.md#bayesdlabelswaiting

      - alert: BayesdMemoryCap
        expr: >-
          max by (job, feature) (increase(bayesd_model_evictions_total[1h])) > 0
          or sum by (job) (increase(bayesd_join_events_total{result="evicted"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: A memory cap is dropping terms or pending events
          description: "{{ $labels.job }} is at the cap of {{ or $labels.feature \"labels.max_pending\" }}."
          runbook_url: docs/operations.md#bayesdmemorycap

      - alert: BayesdReloadFailed
        expr: >-
          bayesd_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config on disk is invalid
          description: "{{ $labels.instance }} refused a reload, and wouldn't restart."
          runbook_url: docs/operations.md#bayesdreloadfailed
