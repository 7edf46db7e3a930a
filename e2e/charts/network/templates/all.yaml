apiVersion: v1
kind: ConfigMap
metadata:
  name: cilium-config
data:
  kube-proxy-replacement: {{ .Values.kubeProxyReplacement | toString | quote }}
  values: {{ toJson .Values | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cilium
spec:
  selector:
    matchLabels: {app: network}
  template:
    metadata:
      labels: {app: network}
      annotations:
        values: {{ toJson .Values | sha256sum | quote }}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: registry.example.com/network:1}]
      volumes: [{name: config, hostPath: {path: /etc/cni/net.d}}]
