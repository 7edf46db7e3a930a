apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ichor-viewer
  labels:
    app.kubernetes.io/name: ichor
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ichor.dev
  resources:
  - ichorinstallations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ichor.dev
  resources:
  - talosmachines/live
  verbs:
  - get
- apiGroups:
  - ichor.dev
  resources:
  - talosclusters
  - talosmachines
  - talosconfigpatches
  - talosoperations
  - talosetcdbackups
  - talosstorages
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ichor-operator
  labels:
    app.kubernetes.io/name: ichor
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ichor.dev
  resources:
  - ichorinstallations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ichor.dev
  resources:
  - talosmachines/live
  verbs:
  - get
- apiGroups:
  - ichor.dev
  resources:
  - talosclusters
  - talosmachines
  - talosconfigpatches
  - talosoperations
  - talosetcdbackups
  - talosstorages
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ichor.dev
  resources:
  - talosoperations
  verbs:
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ichor.dev
  resources:
  - talosmachines/log
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ichor-admin
  labels:
    app.kubernetes.io/name: ichor
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ichor.dev
  resources:
  - ichorinstallations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ichor.dev
  resources:
  - talosmachines/live
  verbs:
  - get
- apiGroups:
  - ichor.dev
  resources:
  - talosclusters
  - talosmachines
  - talosconfigpatches
  - talosoperations
  - talosetcdbackups
  - talosstorages
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ichor.dev
  resources:
  - talosoperations
  verbs:
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ichor.dev
  resources:
  - talosmachines/log
  verbs:
  - get
- apiGroups:
  - ichor.dev
  resources:
  - talosclusters
  - talosmachines
  - talosconfigpatches
  - talosoperations
  - talosetcdbackups
  - talosstorages
  verbs:
  - create
  - update
  - patch
  - delete
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ichor
  namespace: ichor-system
  labels:
    app.kubernetes.io/name: ichor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ichor
  labels:
    app.kubernetes.io/name: ichor
rules:
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ichor.dev
  resources:
  - ichorinstallations
  verbs:
  - get
  - create
- apiGroups:
  - ichor.dev
  resources:
  - ichorinstallations/status
  verbs:
  - update
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - get
  resourceNames:
  - ichor
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
- apiGroups:
  - ichor.dev
  resources:
  - talosclusters
  - talosmachines
  - talosconfigpatches
  - talosoperations
  - talosetcdbackups
  - talosstorages
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ichor.dev
  resources:
  - talosoperations
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ichor.dev
  resources:
  - talosmachines
  verbs:
  - create
  - patch
- apiGroups:
  - ichor.dev
  resources:
  - talosclusters/status
  - talosmachines/status
  - talosconfigpatches/status
  - talosoperations/status
  - talosetcdbackups/status
  - talosstorages/status
  verbs:
  - update
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ichor
  labels:
    app.kubernetes.io/name: ichor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ichor
subjects:
- kind: ServiceAccount
  name: ichor
  namespace: ichor-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ichor
  namespace: ichor-system
  labels:
    app.kubernetes.io/name: ichor
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  resourceNames:
  - ichor
- apiGroups:
  - apps
  resources:
  - deployments/scale
  verbs:
  - patch
  resourceNames:
  - ichor
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ichor
  namespace: ichor-system
  labels:
    app.kubernetes.io/name: ichor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ichor
subjects:
- kind: ServiceAccount
  name: ichor
  namespace: ichor-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ichor-watched
  labels:
    app.kubernetes.io/name: ichor
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ichor-watched-home
  namespace: ichor-system
  labels:
    app.kubernetes.io/name: ichor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ichor-watched
subjects:
- kind: ServiceAccount
  name: ichor
  namespace: ichor-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ichor
  namespace: ichor-system
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    ichor.dev/fit-replicas: "true"
spec:
  minReadySeconds: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: ichor
      ichor.dev/deployment: ichor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ichor
        ichor.dev/deployment: ichor
    spec:
      serviceAccountName: ichor
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
        effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: operator
        image: registry.invalid/ichor
        args:
        - operator
        - --namespace=$(POD_NAMESPACE)
        - --metrics-address=$(POD_IP):8081
        - --log-format=json
        - --enable=clusters
        - --watch-namespace=$(POD_NAMESPACE)
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        ports:
        - name: metrics
          containerPort: 8081
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                app.kubernetes.io/name: ichor
                ichor.dev/deployment: ichor
            matchLabelKeys:
            - pod-template-hash
      priorityClassName: system-cluster-critical
