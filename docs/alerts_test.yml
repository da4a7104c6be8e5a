# Run with: promtool test rules docs/alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m
tests:
  - name: a restart is no alert, and staying down is
    interval: 1m
    input_series:
      - series: 'up{job="klease", instance="a"}'
        values: 1 0 0 1x10 0x10
    alert_rule_test:
      - {eval_time: 2m, alertname: KleaseDown, exp_alerts: []}
      - {eval_time: 12m, alertname: KleaseDown, exp_alerts: []}
      - eval_time: 20m
        alertname: KleaseDown
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a}
            exp_annotations:
              summary: The process does not answer scrapes.

  - name: a stall that the holder mends is no alert, and one that lasts names its cluster
    interval: 1m
    input_series:
      - series: 'klease_stalled_partitions{job="klease", instance="a", cluster="east:9092", topic="events", group="archive"}'
        values: 0 1 0x5 1x10
      - series: 'klease_stalled_partitions{job="klease", instance="a", cluster="west:9092", topic="events", group="archive"}'
        values: 0x18
    alert_rule_test:
      - {eval_time: 1m, alertname: KleasePartitionStalled, exp_alerts: []}
      - {eval_time: 6m, alertname: KleasePartitionStalled, exp_alerts: []}
      - eval_time: 12m
        alertname: KleasePartitionStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a, cluster: "east:9092", topic: events, group: archive}
            exp_annotations:
              summary: A partition of events cannot be read by archive on east:9092.

  - name: a skip is an alert for an hour
    interval: 1m
    input_series:
      - series: 'klease_skipped_offsets_total{job="klease", instance="a", cluster="east:9092"}'
        values: 0x69 40x100
    alert_rule_test:
      - {eval_time: 69m, alertname: KleaseOffsetsSkipped, exp_alerts: []}
      - {eval_time: 140m, alertname: KleaseOffsetsSkipped, exp_alerts: []}
      - eval_time: 71m
        alertname: KleaseOffsetsSkipped
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a, cluster: "east:9092"}
            exp_annotations:
              summary: Retention on east:9092 deleted records before they were read.

  - name: a skip before the first scrape is an alert too
    interval: 1m
    input_series:
      - series: 'klease_skipped_offsets_total{job="klease", instance="a", cluster="east:9092"}'
        values: 40x100
    alert_rule_test:
      - {eval_time: 70m, alertname: KleaseOffsetsSkipped, exp_alerts: []}
      - eval_time: 1m
        alertname: KleaseOffsetsSkipped
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a, cluster: "east:9092"}
            exp_annotations:
              summary: Retention on east:9092 deleted records before they were read.

  - name: lag that falls with each segment is no alert
    interval: 1m
    input_series:
      - series: 'klease_lag_records{job="klease", instance="a", cluster="east:9092", topic="events", group="archive"}'
        values: 200000+100000x9 200000+100000x9 200000+100000x9 200000+100000x9 200000+100000x9 200000+100000x9 200000+100000x9 200000+100000x9 200000+100000x60
    alert_rule_test:
      - {eval_time: 45m, alertname: KleaseFallingBehind, exp_alerts: []}
      - {eval_time: 79m, alertname: KleaseFallingBehind, exp_alerts: []}
      - eval_time: 135m
        alertname: KleaseFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a, cluster: "east:9092", topic: events, group: archive}
            exp_annotations:
              summary: The lag of archive on events at east:9092 keeps growing.

  - name: no pending commit and a fresh one are no alert
    interval: 1m
    input_series:
      - series: 'klease_oldest_pending_commit_timestamp_seconds{job="klease", instance="a", cluster="east:9092"}'
        values: 0x9 599+60x9 1200x20
    alert_rule_test:
      - {eval_time: 9m, alertname: KleaseCommitsPending, exp_alerts: []}
      - {eval_time: 19m, alertname: KleaseCommitsPending, exp_alerts: []}
      - eval_time: 30m
        alertname: KleaseCommitsPending
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a, cluster: "east:9092"}
            exp_annotations:
              summary: Commits to east:9092 have been failing for minutes.

  - name: a segment within its age is no alert
    interval: 1m
    input_series:
      - series: 'klease_oldest_unpublished_record_timestamp_seconds{job="klease", instance="a"}'
        values: 0x29 1800x40
    alert_rule_test:
      - {eval_time: 29m, alertname: KleaseRecordsUnpublished, exp_alerts: []}
      - {eval_time: 45m, alertname: KleaseRecordsUnpublished, exp_alerts: []}
      - eval_time: 60m
        alertname: KleaseRecordsUnpublished
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a}
            exp_annotations:
              summary: Records were read over 20 minutes ago and are not published.

  - name: one store error is no alert
    interval: 1m
    input_series:
      - series: 'klease_store_errors_total{job="klease", instance="a"}'
        values: 0 1x20 2+1x20
    alert_rule_test:
      - {eval_time: 3m, alertname: KleaseStoreFailing, exp_alerts: []}
      - {eval_time: 15m, alertname: KleaseStoreFailing, exp_alerts: []}
      - eval_time: 35m
        alertname: KleaseStoreFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a}
            exp_annotations:
              summary: The segment store keeps failing.

  - name: one conflict is no alert
    interval: 1m
    input_series:
      - series: 'klease_publish_conflicts_total{job="klease", instance="a"}'
        values: 0 1x40 2+1x40
    alert_rule_test:
      - {eval_time: 10m, alertname: KleasePublishConflicts, exp_alerts: []}
      - {eval_time: 35m, alertname: KleasePublishConflicts, exp_alerts: []}
      - eval_time: 75m
        alertname: KleasePublishConflicts
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a}
            exp_annotations:
              summary: Another writer keeps publishing the same partitions.

  - name: a busy key is no alert
    interval: 1m
    input_series:
      - series: 'klease_acquires_total{job="klease", instance="a", result="busy"}'
        values: 0+5x50
      - series: 'klease_acquires_total{job="klease", instance="a", result="failed"}'
        values: 0x20 1+1x29
    alert_rule_test:
      - {eval_time: 20m, alertname: KleaseAcquiresFailing, exp_alerts: []}
      - eval_time: 35m
        alertname: KleaseAcquiresFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a, result: failed}
            exp_annotations:
              summary: Consumers cannot be opened.

  - name: a topic that fails once is no alert
    interval: 1m
    input_series:
      - series: 'klease_topic_failing{job="klease", instance="a", topic="events"}'
        values: 0 1 1 0x5 1x10
    alert_rule_test:
      - {eval_time: 2m, alertname: KleaseTopicFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: KleaseTopicFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: klease, instance: a, topic: events}
            exp_annotations:
              summary: Topic events keeps failing, and is not being stored.

  - name: an undecodable record is an alert for an hour, also before the first scrape
    interval: 1m
    input_series:
      - series: 'klease_undecodable_records_total{job="klease", instance="a"}'
        values: 3x99 4x20
    alert_rule_test:
      - {eval_time: 90m, alertname: KleaseRecordsUndecodable, exp_alerts: []}
      - eval_time: 1m
        alertname: KleaseRecordsUndecodable
        exp_alerts: &undecodable
          - exp_labels: {severity: warning, job: klease, instance: a}
            exp_annotations:
              summary: Records were stored without their typed columns.
      - {eval_time: 110m, alertname: KleaseRecordsUndecodable, exp_alerts: *undecodable}

  - name: a timeout is an alert for a while
    interval: 1m
    input_series:
      - series: 'klease_lease_timeouts_total{job="klease", instance="a"}'
        values: 0x9 1x30
    alert_rule_test:
      - {eval_time: 9m, alertname: KleaseLeasesTimingOut, exp_alerts: []}
      - {eval_time: 30m, alertname: KleaseLeasesTimingOut, exp_alerts: []}
      - eval_time: 11m
        alertname: KleaseLeasesTimingOut
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a}
            exp_annotations:
              summary: A holder stopped using its lease without releasing it.

  - name: the first joins of new consumers are no alert
    interval: 1m
    input_series:
      - series: 'klease_rebalances_total{job="klease", instance="a", cluster="east:9092"}'
        values: 0+4x60
      - series: 'klease_rebalances_total{job="klease", instance="a", cluster="west:9092"}'
        values: 0+1x60
      - series: 'klease_acquires_total{job="klease", instance="a", result="new"}'
        values: 0+5x29 150x30
    alert_rule_test:
      - {eval_time: 29m, alertname: KleaseRebalancingOften, exp_alerts: []}
      - eval_time: 55m
        alertname: KleaseRebalancingOften
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a}
            exp_annotations:
              summary: Groups rebalance far more often than consumers are opened.

  - name: a broker restart is no alert
    interval: 1m
    input_series:
      - series: 'klease_fetch_errors_total{job="klease", instance="a", cluster="east:9092"}'
        values: 0 9x20 10+3x20
    alert_rule_test:
      - {eval_time: 3m, alertname: KleaseFetchesFailing, exp_alerts: []}
      - {eval_time: 15m, alertname: KleaseFetchesFailing, exp_alerts: []}
      - eval_time: 35m
        alertname: KleaseFetchesFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a, cluster: "east:9092"}
            exp_annotations:
              summary: Fetches from east:9092 keep failing.

  - name: only the reason that was found is an alert
    interval: 1m
    input_series:
      - series: 'klease_journal_damaged_files{job="klease", instance="a", reason="corrupt"}'
        values: 0x4 1x5
      - series: 'klease_journal_damaged_files{job="klease", instance="a", reason="newer"}'
        values: 0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: KleaseJournalDamaged, exp_alerts: []}
      - eval_time: 6m
        alertname: KleaseJournalDamaged
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a, reason: corrupt}
            exp_annotations:
              summary: The pool found journal files that it cannot use (corrupt).

  - name: a dead letter is an alert for a while
    interval: 1m
    input_series:
      - series: 'klease_dead_letters_total{job="klease", instance="a"}'
        values: 0x9 1x30
    alert_rule_test:
      - {eval_time: 9m, alertname: KleaseDeadLetters, exp_alerts: []}
      - {eval_time: 30m, alertname: KleaseDeadLetters, exp_alerts: []}
      - eval_time: 11m
        alertname: KleaseDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, job: klease, instance: a}
            exp_annotations:
              summary: Records went to a dead-letter topic.
