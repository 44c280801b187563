# Each alert is quiet while all is well, then fires. Run: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="bayesd",instance="a"}', values: 1x20 0x40}
      - {series: 'bayesd_ready{job="bayesd",instance="a"}', values: 1x20 stale}
      - {series: 'up{job="bayesd",instance="b"}', values: 1x60}
      - {series: 'bayesd_ready{job="bayesd",instance="b"}', values: 1x30 0x30}
    alert_rule_test:
      - {alertname: BayesdDown, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: critical}
            exp_annotations:
              summary: No replica is predicting
              description: "No replica of bayesd is up and ready."
              runbook_url: docs/operations.md#bayesddown

  - interval: 1m
    input_series:
      - {series: 'bayesd_consumer_lag_records{job="bayesd",instance="a",topic="t"}', values: 0x30 9x30}
      - {series: 'bayesd_last_commit_timestamp_seconds{job="bayesd",instance="a"}', values: 0x60}
    alert_rule_test:
      - {alertname: BayesdStalled, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bayesd, instance: a, severity: critical}
            exp_annotations:
              summary: A replica has work and commits nothing
              description: "a has a backlog and no commit in five minutes, or its commits keep failing."
              runbook_url: docs/operations.md#bayesdstalled

  - interval: 1m
    input_series:
      - {series: 'bayesd_failed_commits{job="bayesd",instance="a"}', values: 0x30 1+1x30}
    alert_rule_test:
      - {alertname: BayesdStalled, eval_time: 32m, exp_alerts: []}
      - alertname: BayesdStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bayesd, instance: a, severity: critical}
            exp_annotations:
              summary: A replica has work and commits nothing
              description: "a has a backlog and no commit in five minutes, or its commits keep failing."
              runbook_url: docs/operations.md#bayesdstalled

  # The pods of one service are gone altogether, beside another that is well.
  - interval: 1m
    input_series:
      - {series: 'up{job="bayesd-spam",instance="a"}', values: 1x20 stale}
      - {series: 'bayesd_ready{job="bayesd-spam",instance="a"}', values: 1x20 stale}
      - {series: 'up{job="bayesd-fraud",instance="b"}', values: 1x60}
      - {series: 'bayesd_ready{job="bayesd-fraud",instance="b"}', values: 1x60}
    alert_rule_test:
      - {alertname: BayesdDown, eval_time: 20m, exp_alerts: []}
      - alertname: BayesdDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bayesd-spam, severity: critical}
            exp_annotations:
              summary: No replica is predicting
              description: "No replica of bayesd-spam is up and ready."
              runbook_url: docs/operations.md#bayesddown

  # No pod has ever been scraped.
  - interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: BayesdDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: critical}
            exp_annotations:
              summary: No replica is predicting
              description: "No replica of bayesd is up and ready."
              runbook_url: docs/operations.md#bayesddown

  - interval: 1m
    input_series:
      - {series: 'bayesd_consumer_lag_records{job="bayesd",instance="a",topic="t"}', values: 50000x30 90000x30}
      - {series: 'bayesd_events_total{job="bayesd",instance="a"}', values: 0+60000x60}
    alert_rule_test:
      - {alertname: BayesdLagging, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdLagging
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: warning}
            exp_annotations:
              summary: The backlog is over a minute's work
              description: "bayesd has been more than a minute behind for 15 minutes."
              runbook_url: docs/operations.md#bayesdlagging

  - interval: 1m
    input_series:
      - {series: 'bayesd_dead_letters_total{job="bayesd",instance="a",reason="not_json"}', values: 0+5x30 150+50x30}
      - {series: 'bayesd_events_total{job="bayesd",instance="a"}', values: 0+1000x60}
    alert_rule_test:
      - {alertname: BayesdDeadLetters, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdDeadLetters
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: bayesd, reason: not_json, severity: warning}
            exp_annotations:
              summary: Over 1% of events are dead letters
              description: "bayesd is rejecting events as not_json."
              runbook_url: docs/operations.md#bayesddeadletters

  - interval: 1m
    input_series:
      - {series: 'bayesd_scored_correct_total{job="bayesd",instance="a"}', values: 0+90x300 27000+60x60}
      - {series: 'bayesd_scored_total{job="bayesd",instance="a"}', values: 0+100x361}
    alert_rule_test:
      - {alertname: BayesdAccuracyDropped, eval_time: 290m, exp_alerts: []}
      - alertname: BayesdAccuracyDropped
        eval_time: 350m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: warning}
            exp_annotations:
              summary: Accuracy is five points under the day's
              description: "bayesd is less accurate in the last half hour than over the last day."
              runbook_url: docs/operations.md#bayesdaccuracydropped

  - interval: 1m
    input_series:
      - {series: 'bayesd_drift_alarms_total{job="bayesd",instance="a",signal="missing",feature="x"}', values: 0x30 1x30}
    alert_rule_test:
      - {alertname: BayesdDrift, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdDrift
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bayesd, signal: missing, feature: x, severity: info}
            exp_annotations:
              summary: The stream has changed
              description: "bayesd saw a change: missing x"
              runbook_url: docs/operations.md#bayesddrift

  - interval: 1m
    input_series:
      - {series: 'bayesd_late_labels_total{job="bayesd",instance="a",result="unmatched"}', values: 0+1x30 30+50x30}
      - {series: 'bayesd_late_labels_total{job="bayesd",instance="a",result="matched"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: BayesdUnmatchedLabels, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdUnmatchedLabels
        eval_time: 58m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: warning}
            exp_annotations:
              summary: Over 5% of late labels find no event
              description: "bayesd gets labels whose events it doesn't hold."
              runbook_url: docs/operations.md#bayesdunmatchedlabels

  - interval: 1m
    input_series:
      - {series: 'bayesd_model_evictions_total{job="bayesd",instance="a",feature="text"}', values: 0x30 500x30}
    alert_rule_test:
      - {alertname: BayesdMemoryCap, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdMemoryCap
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bayesd, feature: text, severity: info}
            exp_annotations:
              summary: A memory cap is dropping terms or pending events
              description: "bayesd is at the cap of text."
              runbook_url: docs/operations.md#bayesdmemorycap

  - interval: 1m
    input_series:
      - {series: 'bayesd_config_last_reload_successful{job="bayesd",instance="a"}', values: 1x30 0x30}
    alert_rule_test:
      - {alertname: BayesdReloadFailed, eval_time: 29m, exp_alerts: []}
      - alertname: BayesdReloadFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bayesd, instance: a, severity: warning}
            exp_annotations:
              summary: The config on disk is invalid
              description: "a refused a reload, and wouldn't restart."
              runbook_url: docs/operations.md#bayesdreloadfailed

  - interval: 1m
    input_series:
      - {series: 'bayesd_held_back_partitions{job="bayesd",instance="a"}', values: 0x9 1x2 0x16 2x30}
    alert_rule_test:
      - {alertname: BayesdHeldBack, eval_time: 12m, exp_alerts: []}
      - alertname: BayesdHeldBack
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: warning}
            exp_annotations:
              summary: A producer's open transaction holds back an input
              description: "bayesd can't read the newest events of an input until their producer commits."
              runbook_url: docs/operations.md#bayesdheldback

  - interval: 1m
    input_series:
      - {series: 'bayesd_waiting_labels{job="bayesd",instance="a"}', values: 0x9 80x2 0x16 61x120}
      - {series: 'bayesd_late_labels_total{job="bayesd",instance="a",result="matched"}', values: 0+1x150}
    alert_rule_test:
      - {alertname: BayesdLabelsWaiting, eval_time: 19m, exp_alerts: []}
      - alertname: BayesdLabelsWaiting
        eval_time: 41m
        exp_alerts:
          - exp_labels: {job: bayesd, severity: warning}
            exp_annotations:
              summary: Late labels are waiting for events that haven't come
              description: "bayesd gets labels whose ids match no event."
              runbook_url: docs/operations.md#bayesdlabelswaiting
      - {alertname: BayesdLabelsWaiting, eval_time: 140m, exp_alerts: []}
