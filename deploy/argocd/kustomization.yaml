# Teaches Argo CD the health of Ichor's kinds. Add it to the `components` of the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: argocd-cm.yaml
