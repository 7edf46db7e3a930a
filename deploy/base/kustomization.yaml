# What `ichor install --print` gives: the namespace, the API and the operator for clusters.
# No image is published, so put yours in place of registry.invalid/ichor.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ichor.yaml
