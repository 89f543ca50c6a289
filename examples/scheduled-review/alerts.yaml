# Prometheus alerting rules for the metrics of `airlock drift --format prometheus`.
groups:
  - name: airlock
    rules:
      - alert: AirlockReviewStopped
        expr: time() - airlock_review_timestamp_seconds > 3600 or absent(airlock_review_timestamp_seconds)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No review has run for an hour. See airlock-review.service.
      - alert: AirlockSiteOutOfReach
        expr: airlock_site_reachable == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.site }} has not been reached for an hour."
      - alert: AirlockReviewIncomplete
        expr: airlock_review_complete == 0 and airlock_site_reachable == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "A part of {{ $labels.site }} could not be checked."
      - alert: AirlockDrift
        expr: sum by (site) (airlock_findings{status=~"drift|deferred"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.site }} has drifted. Findings: {{ $value }}."
      - alert: AirlockNodeNotReady
        expr: airlock_nodes_ready < airlock_nodes
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: "A node of {{ $labels.site }} is not Ready."
      - alert: AirlockCertificateExpiresSoon
        expr: airlock_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.certificate }} on {{ $labels.node }} of {{ $labels.site }} expires within three weeks."
      - alert: AirlockBackupTooOld
        expr: time() - airlock_backup_timestamp_seconds > 2 * 86400
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.site }} has no backup of the last two days."
      - alert: AirlockBaselineOutdated
        expr: airlock_baseline_outdated == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "The baseline of {{ $labels.site }} is older than its last pulumi up."
