apiVersion: ichor.dev/v1alpha1
kind: TalosCluster
metadata:
  name: home
spec:
  endpoint: {type: address, address: 192.0.2.11}
  talosVersion: v1.14.3 # Renovate keeps these two current.
  kubernetesVersion: v1.36.3
  versionContract: v1.14 # Raise this by hand, with `ichor migrate`.
  secretsRef: {name: home-secrets}
  controlPlane: {count: 1, schedulable: true}
  gitops: {mode: detect}
  monitoring:
    allowedCIDRs: [10.244.0.0/16, 192.0.2.0/24]
  integrations:
    - name: chat
      type: discord
      urlFrom: {name: receivers, key: discord}
    - name: Grafana
      type: link
      url: https://grafana.example.com/d/ichor
