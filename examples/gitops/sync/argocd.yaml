apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: home, namespace: argocd}
spec:
  project: default
  source: {repoURL: https://git.example.com/home.git, path: clusters/home}
  destination: {server: https://kubernetes.default.svc, namespace: ichor-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true]
