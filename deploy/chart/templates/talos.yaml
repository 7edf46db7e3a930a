{{- /* Generated from the templates of `ichor install`. Do not edit. */}}
{{- if (and $.Values.modules.upgrades $.Values.talosServiceAccount) }}
---
apiVersion: "talos.dev/v1alpha1"
kind: "ServiceAccount"
metadata:
  name: "ichor-talosconfig"
  namespace: {{ toJson $.Release.Namespace }}
spec:
  roles: ["os:admin"]
{{- end }}
