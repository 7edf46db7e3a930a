apiVersion: v1
kind: Service
metadata:
  name: ichor-metrics
  labels: {app.kubernetes.io/name: ichor, app.kubernetes.io/component: metrics}
spec:
  selector: {app.kubernetes.io/name: ichor}
  ports: [{name: metrics, port: 8081, targetPort: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ichor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ichor, app.kubernetes.io/component: metrics}
  endpoints:
    # The label `namespace` is that of each cluster's objects, and not the operator's.
    - {port: metrics, honorLabels: true}
