# For promtool, beside the `spec` of rules.yaml as groups.json. Each alert fires for the cluster "bad" alone.
rule_files: [groups.json]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: ichor_build_info, values: 1x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: IchorDown}
      - eval_time: 1h
        alertname: IchorDown
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "No Ichor operator is being scraped."}}]
  - interval: 1m
    input_series:
      - {series: 'ichor_reconcile_errors_total{namespace="a",cluster="bad"}', values: 0+1x200}
      - {series: 'ichor_reconcile_errors_total{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorReconcileFailing
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "Ichor keeps failing on cluster a/bad; see its log."}
  - interval: 1m
    input_series:
      - {series: 'ichor_cluster_stalled{namespace="a",cluster="bad"}', values: 1x200}
      - {series: 'ichor_cluster_stalled{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorClusterStalled
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: info}
            exp_annotations: {summary: "Cluster a/bad waits for a person: ichor status"}
  - interval: 1m
    input_series:
      - {series: 'ichor_machines_unreachable{namespace="a",cluster="bad"}', values: 2x200}
      - {series: 'ichor_machines_unreachable{namespace="a",cluster="good"}', values: 0x200}
      - {series: 'ichor_machines_unreachable{namespace="a",cluster="upgrading"}', values: 1x200}
      - {series: 'ichor_operation_start_timestamp_seconds{namespace="a",cluster="upgrading"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorMachineUnreachable
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "Machines of cluster a/bad do not answer: ichor machine list"}
  - interval: 1m
    input_series:
      - {series: 'ichor_machines_drifted{namespace="a",cluster="bad"}', values: 1x200}
      - {series: 'ichor_machines_drifted{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorConfigDrift
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "Machines of cluster a/bad were changed by hand: ichor status"}
  - interval: 1m
    input_series:
      - {series: 'ichor_machines_reboot_required{namespace="a",cluster="bad"}', values: 1x1600}
      - {series: 'ichor_machines_reboot_required{namespace="a",cluster="good"}', values: 0x1600}
    alert_rule_test:
      - eval_time: 25h
        alertname: IchorRebootPending
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: info}
            exp_annotations: {summary: "A change to cluster a/bad has needed a reboot for a day."}
  - interval: 1m
    input_series:
      - {series: 'ichor_operations_halted{namespace="a",cluster="bad"}', values: 1x200}
      - {series: 'ichor_operations_halted{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorOperationHalted
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: critical}
            exp_annotations: {summary: "An operation on cluster a/bad has stopped: ichor operation list"}
  - interval: 1m
    input_series:
      - {series: 'ichor_operation_start_timestamp_seconds{namespace="a",cluster="bad"}', values: 0x1600}
      - {series: 'ichor_operation_start_timestamp_seconds{namespace="a",cluster="good"}', values: 80000x1600}
    alert_rule_test:
      - eval_time: 25h
        alertname: IchorOperationSlow
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "An operation on cluster a/bad began more than a day ago."}
  - interval: 1m
    input_series:
      - {series: 'ichor_backup_failing{namespace="a",cluster="bad"}', values: 1x200}
      - {series: 'ichor_backup_failing{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorBackupFailing
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "Backups of cluster a/bad fail: ichor status"}
  - interval: 1m
    input_series:
      - {series: 'ichor_backup_stale{namespace="a",cluster="bad"}', values: 1x200}
      - {series: 'ichor_backup_stale{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorBackupStale
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: critical}
            exp_annotations: {summary: "A backup of cluster a/bad is more than an hour overdue."}
  - interval: 1m
    input_series:
      - {series: 'ichor_ca_expiry_timestamp_seconds{namespace="a",cluster="bad"}', values: 7000000x200}
      - {series: 'ichor_ca_expiry_timestamp_seconds{namespace="a",cluster="good"}', values: 9000000x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorCAExpiring
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "A CA of cluster a/bad expires within 90 days."}
  - interval: 1m
    input_series:
      - {series: 'ichor_integration_failures_total{namespace="a",cluster="bad"}', values: 0+1x200}
      - {series: 'ichor_integration_failures_total{namespace="a",cluster="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: IchorIntegrationFailing
        exp_alerts:
          - exp_labels: {namespace: a, cluster: bad, severity: warning}
            exp_annotations: {summary: "Notifications or silences of cluster a/bad do not get through."}
