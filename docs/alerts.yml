# Alert rules for klease. runbook.md has a section for each, under the alert's name.
# They assume a scrape job named klease, and the default segment age of 10 minutes.
groups:
  - name: klease
    rules:
      - alert: KleaseDown
        expr: up{job="klease"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The process does not answer scrapes.

      - alert: KleasePartitionStalled
        expr: klease_stalled_partitions > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A partition of {{ $labels.topic }} cannot be read by {{ $labels.group }} on {{ $labels.cluster }}.

      # A gap is most often met at the start, before the first scrape, where increase sees nothing.
      - alert: KleaseOffsetsSkipped
        expr: |
          increase(klease_skipped_offsets_total[1h]) > 0
          or (klease_skipped_offsets_total > 0 unless klease_skipped_offsets_total offset 1h)
        labels:
          severity: critical
        annotations:
          summary: Retention on {{ $labels.cluster }} deleted records before they were read.

      # Lag rises while a segment is open, so this compares its low points.
      - alert: KleaseFallingBehind
        expr: |
          min_over_time(klease_lag_records[15m]) > 100000
          and min_over_time(klease_lag_records[15m]) > 1.1 * min_over_time(klease_lag_records[15m] offset 15m)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The lag of {{ $labels.group }} on {{ $labels.topic }} at {{ $labels.cluster }} keeps growing.

      - alert: KleaseCommitsPending
        expr: time() - (klease_oldest_pending_commit_timestamp_seconds > 0) > 120
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: Commits to {{ $labels.cluster }} have been failing for minutes.

      - alert: KleaseRecordsUnpublished
        expr: time() - (klease_oldest_unpublished_record_timestamp_seconds > 0) > 1200
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Records were read over 20 minutes ago and are not published.

      - alert: KleaseStoreFailing
        expr: increase(klease_store_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The segment store keeps failing.

      - alert: KleasePublishConflicts
        expr: increase(klease_publish_conflicts_total[15m]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Another writer keeps publishing the same partitions.

      - alert: KleaseAcquiresFailing
        expr: increase(klease_acquires_total{result="failed"}[5m]) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Consumers cannot be opened.

      # Only klease run has this metric, under a pattern or --keep-going.
      - alert: KleaseTopicFailing
        expr: klease_topic_failing > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Topic {{ $labels.topic }} keeps failing, and is not being stored.

      - alert: KleaseRecordsUndecodable
        expr: |
          increase(klease_undecodable_records_total[1h]) > 0
          or (klease_undecodable_records_total > 0 unless klease_undecodable_records_total offset 1h)
        labels:
          severity: warning
        annotations:
          summary: Records were stored without their typed columns.

      - alert: KleaseLeasesTimingOut
        expr: increase(klease_lease_timeouts_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A holder stopped using its lease without releasing it.

      # Acquires are not counted by cluster, so this adds the clusters up. The label is
      # exported_cluster if the scrape adds a cluster label of its own.
      - alert: KleaseRebalancingOften
        expr: |
          sum without (cluster, exported_cluster) (increase(klease_rebalances_total[10m]))
            > 10 + 3 * sum without (cluster, result) (increase(klease_acquires_total{result="new"}[10m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Groups rebalance far more often than consumers are opened.

      - alert: KleaseFetchesFailing
        expr: increase(klease_fetch_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Fetches from {{ $labels.cluster }} keep failing.

      - alert: KleaseJournalDamaged
        expr: klease_journal_damaged_files > 0
        labels:
          severity: warning
        annotations:
          summary: The pool found journal files that it cannot use ({{ $labels.reason }}).

      - alert: KleaseDeadLetters
        expr: increase(klease_dead_letters_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Records went to a dead-letter topic.
