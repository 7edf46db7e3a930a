{{- /* Generated from the templates of `ichor install`. Do not edit. */}}
{{- if (or $.Values.modules.clusters $.Values.modules.upgrades) }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor-viewer"
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["list"]
  - apiGroups: ["ichor.dev"]
    resources: ["ichorinstallations"]
    verbs: ["get","list","watch"]
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosmachines/live"]
    verbs: ["get"]
  {{- end }}
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters","talosmachines","talosconfigpatches","talosoperations","talosetcdbackups","talosstorages"]
    verbs: ["get","list","watch"]
  {{- end }}
  {{- if $.Values.modules.upgrades }}
  - apiGroups: ["tuppr.home-operations.com"]
    resources: ["talosupgrades","kubernetesupgrades"]
    verbs: ["get","list","watch"]
  {{- end }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor-operator"
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["list"]
  - apiGroups: ["ichor.dev"]
    resources: ["ichorinstallations"]
    verbs: ["get","list","watch"]
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosmachines/live"]
    verbs: ["get"]
  {{- end }}
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters","talosmachines","talosconfigpatches","talosoperations","talosetcdbackups","talosstorages"]
    verbs: ["get","list","watch"]
  {{- end }}
  {{- if $.Values.modules.upgrades }}
  - apiGroups: ["tuppr.home-operations.com"]
    resources: ["talosupgrades","kubernetesupgrades"]
    verbs: ["get","list","watch"]
  {{- end }}
  - apiGroups: ["events.k8s.io"]
    resources: ["events"]
    verbs: ["create"]
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosoperations"]
    verbs: ["create","update","patch","delete"]
  - apiGroups: ["ichor.dev"]
    resources: ["talosmachines/log"]
    verbs: ["get"]
  {{- end }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor-admin"
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["list"]
  - apiGroups: ["ichor.dev"]
    resources: ["ichorinstallations"]
    verbs: ["get","list","watch"]
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosmachines/live"]
    verbs: ["get"]
  {{- end }}
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters","talosmachines","talosconfigpatches","talosoperations","talosetcdbackups","talosstorages"]
    verbs: ["get","list","watch"]
  {{- end }}
  {{- if $.Values.modules.upgrades }}
  - apiGroups: ["tuppr.home-operations.com"]
    resources: ["talosupgrades","kubernetesupgrades"]
    verbs: ["get","list","watch"]
  {{- end }}
  - apiGroups: ["events.k8s.io"]
    resources: ["events"]
    verbs: ["create"]
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosoperations"]
    verbs: ["create","update","patch","delete"]
  - apiGroups: ["ichor.dev"]
    resources: ["talosmachines/log"]
    verbs: ["get"]
  {{- end }}
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters","talosmachines","talosconfigpatches","talosoperations","talosetcdbackups","talosstorages"]
    verbs: ["create","update","patch","delete"]
  {{- end }}
  {{- if $.Values.modules.upgrades }}
  - apiGroups: ["tuppr.home-operations.com"]
    resources: ["talosupgrades","kubernetesupgrades"]
    verbs: ["create","update","patch","delete"]
  {{- end }}
{{- end }}
