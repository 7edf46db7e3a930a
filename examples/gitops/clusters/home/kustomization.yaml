apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ichor-system
resources:
  - cluster.yaml
  - machines.yaml
  - patches.yaml
  - storage.yaml
  - backup.yaml
