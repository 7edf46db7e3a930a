# Ichor's namespace, CRDs and admission policies. api.yaml is the output of `ichor install --print`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
