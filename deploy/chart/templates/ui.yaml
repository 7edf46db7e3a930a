{{- /* Generated from the templates of `ichor install`. Do not edit. */}}
{{- if (and $.Values.image $.Values.ui.enabled) }}
---
apiVersion: "v1"
kind: "ServiceAccount"
metadata:
  name: "ichor-ui"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor-ui"
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor-ui"
  labels:
    app.kubernetes.io/name: "ichor-ui"
rules:
  - apiGroups: [""]
    resources: ["users","groups"]
    verbs: ["impersonate"]
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["list"]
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
kind: "ClusterRoleBinding"
metadata:
  name: "ichor-ui"
  labels:
    app.kubernetes.io/name: "ichor-ui"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-ui"
subjects:
  - kind: "ServiceAccount"
    name: "ichor-ui"
    namespace: {{ toJson $.Release.Namespace }}
{{- if $.Values.modules.clusters }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor-ui-watched"
  labels:
    app.kubernetes.io/name: "ichor-ui"
rules:
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["get"]
{{- if (or $.Values.watchAllNamespaces (and $.Values.modules.clusterApi (not $.Values.watchNamespaces))) }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata:
  name: "ichor-ui-watched"
  labels:
    app.kubernetes.io/name: "ichor-ui"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-ui-watched"
subjects:
  - kind: "ServiceAccount"
    name: "ichor-ui"
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- if (not (or $.Values.watchAllNamespaces (and $.Values.modules.clusterApi (not $.Values.watchNamespaces)))) }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "ichor-ui-watched-home"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor-ui"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-ui-watched"
subjects:
  - kind: "ServiceAccount"
    name: "ichor-ui"
    namespace: {{ toJson $.Release.Namespace }}
{{- range $index, $item := $.Values.watchNamespaces }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "ichor-ui-watched"
  namespace: {{ toJson $item }}
  labels:
    app.kubernetes.io/name: "ichor-ui"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-ui-watched"
subjects:
  - kind: "ServiceAccount"
    name: "ichor-ui"
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: "apps/v1"
kind: "Deployment"
metadata:
  name: "ichor-ui"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor-ui"
spec:
  minReadySeconds: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: "ichor-ui"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "ichor-ui"
    spec:
      serviceAccountName: "ichor-ui"
      {{- if $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      {{- end }}
      {{- if $.Values.nodeSelector }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      {{- end }}
      tolerations:
        - key: "node-role.kubernetes.io/control-plane"
          operator: "Exists"
          effect: "NoSchedule"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: "RuntimeDefault"
      containers:
        - name: "ui"
          image: {{ toJson $.Values.image }}
          args:
            - "ui"
            - {{ print "--namespace=" $.Release.Namespace | toJson }}
            - "--listen=$(POD_IP):8080"
            - {{ print "--public-url=" $.Values.ui.publicUrl | toJson }}
            - {{ print "--oidc-issuer=" $.Values.ui.oidc.issuer | toJson }}
            - {{ print "--oidc-client-id=" $.Values.ui.oidc.clientId | toJson }}
            - {{ print "--oidc-scopes=" $.Values.ui.oidc.scopes | toJson }}
            - {{ print "--oidc-username-claim=" $.Values.ui.oidc.usernameClaim | toJson }}
            - {{ print "--oidc-groups-claim=" $.Values.ui.oidc.groupsClaim | toJson }}
            - {{ print "--oidc-prefix=" $.Values.ui.oidc.prefix | toJson }}
          env:
            - name: "POD_IP"
              valueFrom:
                fieldRef:
                  fieldPath: "status.podIP"
            - name: "ICHOR_OIDC_CLIENT_SECRET"
              valueFrom:
                secretKeyRef:
                  name: "ichor-ui"
                  key: "client-secret"
                  optional: true
          ports:
            - name: "http"
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: "/healthz"
              port: "http"
          {{- if $.Values.resources }}
          resources: {{ toJson $.Values.resources }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
---
apiVersion: "v1"
kind: "Service"
metadata:
  name: "ichor-ui"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor-ui"
spec:
  selector:
    app.kubernetes.io/name: "ichor-ui"
  ports:
    - name: "http"
      port: 80
      targetPort: "http"
{{- end }}
