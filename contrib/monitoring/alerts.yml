# Prometheus alert rules, for a job named coordfs that scrapes one cluster's --metrics ports.
groups:
  - name: coordfs
    rules:
      - alert: CoordfsNoLeader
        # Servers that are down report no role at all, so this starts from those that are scraped.
        expr: count by (job) (up{job="coordfs"} or coordfs_role) unless on (job) (coordfs_role{role="leader"} == 1)
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The cluster has no leader, and takes no writes.
      - alert: CoordfsServerDown
        expr: up{job="coordfs"} == 0 or coordfs_serving == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not serve."
      - alert: CoordfsDiskFailing
        expr: coordfs_disk_failing == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, or refuses writes."
      - alert: CoordfsSlowDisk
        expr: histogram_quantile(0.99, rate(coordfs_fsync_seconds_bucket[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take over 100 ms."
      - alert: CoordfsLagging
        expr: coordfs_lag_entries > 10000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not keep up with the leader."
      - alert: CoordfsFrequentElections
        expr: max by (job) (changes(coordfs_epoch[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing. The servers' logs say why.
      - alert: CoordfsSessionsExpiring
        expr: sum by (job) (increase(coordfs_expired_sessions_total[10m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Many hosts have lost their sessions. The leader's log names them.
      - alert: CoordfsNearQuota
        expr: max by (job) (coordfs_used_bytes / coordfs_quota_bytes) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The tree has used over 80% of its quota.
      - alert: CoordfsCertificateExpiring
        expr: coordfs_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.instance }} expires within 30 days."
