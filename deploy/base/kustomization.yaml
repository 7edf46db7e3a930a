# What `ichor install --print` gives. No image is published, so put yours in place of registry.invalid/ichor.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api
  - operator
