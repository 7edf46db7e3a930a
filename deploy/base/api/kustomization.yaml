# The namespace, the definitions and their policies. Deleting these deletes every cluster's objects and keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - objects.yaml
