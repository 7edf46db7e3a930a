{{- /* Generated from the templates of `ichor install`. Do not edit. */}}
{{- if true }}
{{ .Files.Get "api/installation.yaml" }}
{{- end }}
{{- if $.Values.modules.clusters }}
{{ .Files.Get "api/clusters.yaml" }}
{{- end }}
{{- if $.Values.modules.upgrades }}
{{ .Files.Get "api/upgrades.yaml" }}
{{- end }}
{{- if $.Values.modules.clusterApi }}
{{ .Files.Get "api/cluster-api.yaml" }}
{{- end }}
