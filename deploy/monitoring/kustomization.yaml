# For the Prometheus Operator, and a Grafana that loads labelled ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ichor-system
resources: [scrape.yaml, rules.yaml]
configMapGenerator:
  - name: ichor-dashboard
    files: [ichor.json=dashboard.json]
    options: {disableNameSuffixHash: true, labels: {grafana_dashboard: "1"}}
