#!/usr/bin/env bats
# Prometheus's own tool judges what we ship for it. `make test-monitoring` runs this.

load ../../helpers

ALERTS=$PROJECT/contrib/monitoring/alerts.yml

setup() {
    common_setup
    coordd keygen keys
    background coordd serve --data data --keys keys/server --metrics 127.0.0.1:7105
    eventually curl --silent --fail http://127.0.0.1:7105/health
    curl --silent --fail --output scraped http://127.0.0.1:7105/metrics
}

@test "promtool accepts the metrics" {
    promtool check metrics <scraped
}

@test "promtool accepts the alert rules, and they name only metrics that exist" {
    promtool check rules "$ALERTS"
    names=$(grep -o 'coordfs_[a-z_]*' "$ALERTS")
    for name in $names; do grep -q "^${name}[ {]" scraped; done
}

@test "losing the leader or every server raises an alert, and a failover does not" {
    cat >test.yml <<END
rule_files: [$ALERTS]
evaluation_interval: 10s
tests:
  - interval: 10s
    input_series:
      - {series: 'coordfs_role{job="coordfs",instance="a",role="leader"}', values: 1 0 0 0 0 0 0 0}
      - {series: 'coordfs_role{job="coordfs",instance="b",role="leader"}', values: 0 0 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 30s, alertname: CoordfsNoLeader, exp_alerts: []}
      - eval_time: 70s
        alertname: CoordfsNoLeader
        exp_alerts:
          - exp_labels: {job: coordfs, severity: critical}
            exp_annotations: {summary: "The cluster has no leader, and takes no writes."}
  - interval: 10s
    input_series:
      - {series: 'coordfs_role{job="coordfs",instance="a",role="leader"}', values: 1 1 stale}
      - {series: 'up{job="coordfs",instance="a"}', values: 1 1 0 0 0 0 0 0}
      - {series: 'up{job="other",instance="a"}', values: 0 0 0 0 0 0 0 0}
    alert_rule_test:
      - {eval_time: 10s, alertname: CoordfsNoLeader, exp_alerts: []}
      - eval_time: 50s
        alertname: CoordfsNoLeader
        exp_alerts:
          - exp_labels: {job: coordfs, severity: critical}
            exp_annotations: {summary: "The cluster has no leader, and takes no writes."}
END
    promtool test rules test.yml
}
