{{- /* Generated from the templates of `ichor install`. Do not edit. */}}
{{- if (and $.Values.image (or $.Values.modules.clusters $.Values.modules.upgrades $.Values.modules.clusterApi)) }}
---
apiVersion: "v1"
kind: "ServiceAccount"
metadata:
  name: "ichor"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor"
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: ["events.k8s.io"]
    resources: ["events"]
    verbs: ["create","patch"]
  - apiGroups: ["ichor.dev"]
    resources: ["ichorinstallations"]
    verbs: ["get","create"]
  - apiGroups: ["ichor.dev"]
    resources: ["ichorinstallations/status"]
    verbs: ["update"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterroles"]
    verbs: ["get"]
    resourceNames: ["ichor"]
  - apiGroups: [""]
    resources: ["nodes"]
    verbs: ["list"]
  {{- if $.Values.modules.clusters }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters","talosmachines","talosconfigpatches","talosoperations","talosetcdbackups","talosstorages"]
    verbs: ["get","list","watch"]
  - apiGroups: ["ichor.dev"]
    resources: ["talosoperations"]
    verbs: ["create","patch","delete"]
  - apiGroups: ["ichor.dev"]
    resources: ["talosmachines"]
    verbs: ["create","patch"]
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters/status","talosmachines/status","talosconfigpatches/status","talosoperations/status","talosetcdbackups/status","talosstorages/status"]
    verbs: ["update"]
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["get"]
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["get"]
  {{- end }}
  {{- if $.Values.modules.upgrades }}
  - apiGroups: [""]
    resources: ["nodes","pods","namespaces","services","endpoints","configmaps","persistentvolumes","persistentvolumeclaims"]
    verbs: ["get","list"]
  - apiGroups: ["apiextensions.k8s.io","apps","argoproj.io","batch","ceph.rook.io","cert-manager.io","coordination.k8s.io","helm.toolkit.fluxcd.io","kopiur.home-operations.com","kustomize.toolkit.fluxcd.io","longhorn.io","policy","postgresql.cnpg.io","storage.k8s.io","volsync.backube"]
    resources: ["*"]
    verbs: ["get","list"]
  {{- range $index, $item := $.Values.healthCheckGroups }}
  - apiGroups:
      - {{ toJson $item }}
    resources: ["*"]
    verbs: ["get","list"]
  {{- end }}
  - apiGroups: ["ichor.dev"]
    resources: ["talosclusters","talosmachines","talosoperations","talosstorages"]
    verbs: ["get","list"]
  - apiGroups: ["tuppr.home-operations.com"]
    resources: ["talosupgrades","kubernetesupgrades"]
    verbs: ["get","list","watch","patch"]
  - apiGroups: ["tuppr.home-operations.com"]
    resources: ["talosupgrades/status","kubernetesupgrades/status"]
    verbs: ["update","patch"]
  - apiGroups: [""]
    resources: ["nodes"]
    verbs: ["watch","patch"]
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["watch","delete"]
  - apiGroups: [""]
    resources: ["pods/eviction"]
    verbs: ["create"]
  - apiGroups: ["storage.k8s.io"]
    resources: ["volumeattachments"]
    verbs: ["watch"]
  {{- end }}
  {{- if $.Values.modules.clusterApi }}
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["list"]
    resourceNames: ["controller-leader-election-cabpt"]
  {{- end }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata:
  name: "ichor"
  labels:
    app.kubernetes.io/name: "ichor"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor"
subjects:
  - kind: "ServiceAccount"
    name: "ichor"
    namespace: {{ toJson $.Release.Namespace }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata:
  name: "ichor"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["get","create","update"]
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["get"]
    resourceNames:
      - "ichor"
      {{- range $index, $item := $.Values.shardSelectors }}
      - {{ print "ichor-shard-" $index | toJson }}
      {{- end }}
  {{- if (not $.Values.replicas) }}
  - apiGroups: ["apps"]
    resources: ["deployments/scale"]
    verbs: ["patch"]
    resourceNames:
      - "ichor"
      {{- range $index, $item := $.Values.shardSelectors }}
      - {{ print "ichor-shard-" $index | toJson }}
      {{- end }}
  {{- end }}
  - apiGroups: ["policy"]
    resources: ["poddisruptionbudgets"]
    verbs: ["get","create","delete"]
  {{- if $.Values.modules.upgrades }}
  - apiGroups: ["batch"]
    resources: ["jobs"]
    verbs: ["watch","create","delete"]
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["get"]
    resourceNames: ["ichor-talosconfig"]
  {{- end }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "ichor"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "Role"
  name: "ichor"
subjects:
  - kind: "ServiceAccount"
    name: "ichor"
    namespace: {{ toJson $.Release.Namespace }}
{{- if (or $.Values.modules.clusters $.Values.modules.clusterApi) }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata:
  name: "ichor-watched"
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["get","list","watch","create","update"]
  {{- if $.Values.modules.clusterApi }}
  - apiGroups: ["bootstrap.cluster.x-k8s.io"]
    resources: ["talosconfigs"]
    verbs: ["get","list","watch","patch"]
  - apiGroups: ["bootstrap.cluster.x-k8s.io"]
    resources: ["talosconfigs/status","talosconfigs/finalizers"]
    verbs: ["update"]
  - apiGroups: ["cluster.x-k8s.io"]
    resources: ["clusters/finalizers"]
    verbs: ["update"]
  - apiGroups: ["cluster.x-k8s.io"]
    resources: ["clusters","machines","machinepools"]
    verbs: ["get","list","watch"]
  {{- end }}
{{- if (or $.Values.watchAllNamespaces (and $.Values.modules.clusterApi (not $.Values.watchNamespaces))) }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata:
  name: "ichor-watched"
  labels:
    app.kubernetes.io/name: "ichor"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-watched"
subjects:
  - kind: "ServiceAccount"
    name: "ichor"
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- if (not (or $.Values.watchAllNamespaces (and $.Values.modules.clusterApi (not $.Values.watchNamespaces)))) }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "ichor-watched-home"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-watched"
subjects:
  - kind: "ServiceAccount"
    name: "ichor"
    namespace: {{ toJson $.Release.Namespace }}
{{- range $index, $item := $.Values.watchNamespaces }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "ichor-watched"
  namespace: {{ toJson $item }}
  labels:
    app.kubernetes.io/name: "ichor"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "ichor-watched"
subjects:
  - kind: "ServiceAccount"
    name: "ichor"
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
{{- if $.Values.modules.upgrades }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata:
  name: "ichor-lock"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: "ichor"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["create"]
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["update"]
    resourceNames: ["ichor-lock"]
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "ichor-lock"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: "ichor"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "Role"
  name: "ichor-lock"
subjects:
  - kind: "ServiceAccount"
    name: "ichor"
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- if (not (and $.Values.modules.clusters $.Values.shardSelectors)) }}
---
apiVersion: "apps/v1"
kind: "Deployment"
metadata:
  name: "ichor"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
  {{- if (not $.Values.replicas) }}
  annotations:
    ichor.dev/fit-replicas: "true"
  {{- end }}
spec:
  minReadySeconds: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: "ichor"
      ichor.dev/deployment: "ichor"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "ichor"
        ichor.dev/deployment: "ichor"
    spec:
      serviceAccountName: "ichor"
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
        - name: "operator"
          image: {{ toJson $.Values.image }}
          args:
            - "operator"
            - "--namespace=$(POD_NAMESPACE)"
            - "--metrics-address=$(POD_IP):8081"
            - "--log-format=json"
            {{- if $.Values.modules.clusters }}
            - "--enable=clusters"
            {{- end }}
            {{- if $.Values.modules.upgrades }}
            - "--enable=upgrades"
            {{- end }}
            {{- if $.Values.modules.clusterApi }}
            - "--enable=cluster-api"
            {{- end }}
            {{- if (and $.Values.modules.clusterApi $.Values.watchFilter) }}
            - {{ print "--watch-filter=" $.Values.watchFilter | toJson }}
            {{- end }}
            {{- if (not (or $.Values.watchAllNamespaces (and $.Values.modules.clusterApi (not $.Values.watchNamespaces)))) }}
            - "--watch-namespace=$(POD_NAMESPACE)"
            {{- range $index, $item := $.Values.watchNamespaces }}
            - {{ print "--watch-namespace=" $item | toJson }}
            {{- end }}
            {{- end }}
          env:
            - name: "POD_NAME"
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.name"
            - name: "POD_NAMESPACE"
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.namespace"
            - name: "POD_IP"
              valueFrom:
                fieldRef:
                  fieldPath: "status.podIP"
            {{- range $index, $item := $.Values.env }}
            - {{ toJson $item }}
            {{- end }}
          ports:
            - name: "metrics"
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: "/healthz"
              port: "metrics"
          readinessProbe:
            httpGet:
              path: "/readyz"
              port: "metrics"
          {{- if $.Values.volumeMounts }}
          volumeMounts: {{ toJson $.Values.volumeMounts }}
          {{- end }}
          {{- if $.Values.resources }}
          resources: {{ toJson $.Values.resources }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: "kubernetes.io/hostname"
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: "ichor"
                  ichor.dev/deployment: "ichor"
              matchLabelKeys: ["pod-template-hash"]
      priorityClassName: "system-cluster-critical"
      {{- if $.Values.volumes }}
      volumes: {{ toJson $.Values.volumes }}
      {{- end }}
  {{- if $.Values.replicas }}
  replicas: {{ toJson $.Values.replicas }}
  {{- end }}
{{- if (gt (int $.Values.replicas) 1) }}
---
apiVersion: "policy/v1"
kind: "PodDisruptionBudget"
metadata:
  name: "ichor"
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "ichor"
      ichor.dev/deployment: "ichor"
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: "AlwaysAllow"
{{- end }}
{{- end }}
{{- if (and $.Values.modules.clusters $.Values.shardSelectors) }}
{{- range $index, $item := $.Values.shardSelectors }}
---
apiVersion: "apps/v1"
kind: "Deployment"
metadata:
  name: {{ print "ichor-shard-" $index | toJson }}
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
  {{- if (not $.Values.replicas) }}
  annotations:
    ichor.dev/fit-replicas: "true"
  {{- end }}
spec:
  minReadySeconds: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: "ichor"
      ichor.dev/deployment: {{ print "ichor-shard-" $index | toJson }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "ichor"
        ichor.dev/deployment: {{ print "ichor-shard-" $index | toJson }}
    spec:
      serviceAccountName: "ichor"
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
        - name: "operator"
          image: {{ toJson $.Values.image }}
          args:
            - "operator"
            - "--namespace=$(POD_NAMESPACE)"
            - "--metrics-address=$(POD_IP):8081"
            - "--log-format=json"
            {{- if $.Values.modules.clusters }}
            - "--enable=clusters"
            {{- end }}
            {{- if $.Values.modules.upgrades }}
            - "--enable=upgrades"
            {{- end }}
            {{- if $.Values.modules.clusterApi }}
            - "--enable=cluster-api"
            {{- end }}
            {{- if (and $.Values.modules.clusterApi $.Values.watchFilter) }}
            - {{ print "--watch-filter=" $.Values.watchFilter | toJson }}
            {{- end }}
            {{- if (not (or $.Values.watchAllNamespaces (and $.Values.modules.clusterApi (not $.Values.watchNamespaces)))) }}
            - "--watch-namespace=$(POD_NAMESPACE)"
            {{- range $index, $item := $.Values.watchNamespaces }}
            - {{ print "--watch-namespace=" $item | toJson }}
            {{- end }}
            {{- end }}
            - {{ print "--shard-selector=" $item | toJson }}
          env:
            - name: "POD_NAME"
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.name"
            - name: "POD_NAMESPACE"
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.namespace"
            - name: "POD_IP"
              valueFrom:
                fieldRef:
                  fieldPath: "status.podIP"
            {{- range $index, $item := $.Values.env }}
            - {{ toJson $item }}
            {{- end }}
          ports:
            - name: "metrics"
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: "/healthz"
              port: "metrics"
          readinessProbe:
            httpGet:
              path: "/readyz"
              port: "metrics"
          {{- if $.Values.volumeMounts }}
          volumeMounts: {{ toJson $.Values.volumeMounts }}
          {{- end }}
          {{- if $.Values.resources }}
          resources: {{ toJson $.Values.resources }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: "kubernetes.io/hostname"
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: "ichor"
                  ichor.dev/deployment: {{ print "ichor-shard-" $index | toJson }}
              matchLabelKeys: ["pod-template-hash"]
      priorityClassName: "system-cluster-critical"
      {{- if $.Values.volumes }}
      volumes: {{ toJson $.Values.volumes }}
      {{- end }}
  {{- if $.Values.replicas }}
  replicas: {{ toJson $.Values.replicas }}
  {{- end }}
{{- if (gt (int $.Values.replicas) 1) }}
---
apiVersion: "policy/v1"
kind: "PodDisruptionBudget"
metadata:
  name: {{ print "ichor-shard-" $index | toJson }}
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    app.kubernetes.io/name: "ichor"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "ichor"
      ichor.dev/deployment: {{ print "ichor-shard-" $index | toJson }}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: "AlwaysAllow"
{{- end }}
{{- end }}
{{- end }}
{{- end }}
