apiVersion: ichor.dev/v1alpha1
kind: TalosMachine
metadata:
  name: cp-1
spec:
  clusterRef: {name: home}
  endpoint: 192.0.2.11
  approvalState: approved
  role: controlplane
  hostname: cp-1
  install:
    disk: {devPath: /dev/sda}
---
apiVersion: ichor.dev/v1alpha1
kind: TalosMachine
metadata:
  name: w-1
spec:
  clusterRef: {name: home}
  endpoint: 192.0.2.12
  approvalState: approved
  role: worker
  hostname: w-1
  nodeLabels: {storage: local}
  install:
    disk: {devPath: /dev/sda}
