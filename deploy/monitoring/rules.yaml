apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ichor
spec:
  groups:
    - name: ichor
      rules:
        - alert: IchorDown
          expr: absent(ichor_build_info)
          for: 10m
          labels: {severity: critical}
          annotations: {summary: "No Ichor operator is being scraped."}
        - alert: IchorReconcileFailing
          expr: sum by (namespace, cluster) (rate(ichor_reconcile_errors_total[10m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations: {summary: "Ichor keeps failing on cluster {{ $labels.namespace }}/{{ $labels.cluster }}; see its log."}
        - alert: IchorClusterStalled
          expr: max by (namespace, cluster) (ichor_cluster_stalled) == 1
          for: 2h
          labels: {severity: info}
          annotations: {summary: "Cluster {{ $labels.namespace }}/{{ $labels.cluster }} waits for a person: ichor status"}
        - alert: IchorMachineUnreachable
          expr: max by (namespace, cluster) (ichor_machines_unreachable) > 0 unless max by (namespace, cluster) (ichor_operation_start_timestamp_seconds)
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Machines of cluster {{ $labels.namespace }}/{{ $labels.cluster }} do not answer: ichor machine list"}
        - alert: IchorConfigDrift
          expr: max by (namespace, cluster) (ichor_machines_drifted) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Machines of cluster {{ $labels.namespace }}/{{ $labels.cluster }} were changed by hand: ichor status"}
        - alert: IchorRebootPending
          expr: max by (namespace, cluster) (ichor_machines_reboot_required) > 0
          for: 1d
          labels: {severity: info}
          annotations: {summary: "A change to cluster {{ $labels.namespace }}/{{ $labels.cluster }} has needed a reboot for a day."}
        - alert: IchorOperationHalted
          expr: max by (namespace, cluster) (ichor_operations_halted) > 0
          for: 1m
          labels: {severity: critical}
          annotations: {summary: "An operation on cluster {{ $labels.namespace }}/{{ $labels.cluster }} has stopped: ichor operation list"}
        - alert: IchorOperationSlow
          expr: time() - max by (namespace, cluster) (ichor_operation_start_timestamp_seconds) > 86400
          for: 1m
          labels: {severity: warning}
          annotations: {summary: "An operation on cluster {{ $labels.namespace }}/{{ $labels.cluster }} began more than a day ago."}
        - alert: IchorBackupFailing
          expr: max by (namespace, cluster) (ichor_backup_failing) == 1
          for: 30m
          labels: {severity: warning}
          annotations: {summary: "Backups of cluster {{ $labels.namespace }}/{{ $labels.cluster }} fail: ichor status"}
        - alert: IchorBackupStale
          expr: max by (namespace, cluster) (ichor_backup_stale) == 1
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "A backup of cluster {{ $labels.namespace }}/{{ $labels.cluster }} is more than an hour overdue."}
        - alert: IchorCAExpiring
          expr: min by (namespace, cluster) (ichor_ca_expiry_timestamp_seconds) - time() < 90 * 86400
          for: 1h
          labels: {severity: warning}
          annotations: {summary: "A CA of cluster {{ $labels.namespace }}/{{ $labels.cluster }} expires within 90 days."}
        - alert: IchorIntegrationFailing
          expr: sum by (namespace, cluster) (increase(ichor_integration_failures_total[1h])) > 0
          for: 1m
          labels: {severity: warning}
          annotations: {summary: "Notifications or silences of cluster {{ $labels.namespace }}/{{ $labels.cluster }} do not get through."}
