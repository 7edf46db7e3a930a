apiVersion: v1
kind: Namespace
metadata:
  name: ichor-system
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ichorinstallations.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    kind: IchorInstallation
    plural: ichorinstallations
    singular: ichorinstallation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.managedBy
      name: Managed by
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Ichor itself: the version that runs, and who manages it."
        properties:
          spec:
            description: It has no fields. The operator creates the object, and reports in its status.
            type: object
          status:
            description: What the leading operator says of itself.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              image:
                description: Its image, if it runs in a pod.
                nullable: true
                type: string
              lastUpgrade:
                description: How the last `ichor upgrade ichor` went.
                nullable: true
                properties:
                  image:
                    description: The image that it was to lead to.
                    type: string
                  job:
                    description: The Job that made it.
                    type: string
                  message:
                    description: Why, for people.
                    type: string
                  phase:
                    description: How far it got.
                    enum:
                    - Running
                    - Succeeded
                    - Refused
                    - RolledBack
                    - Failed
                    type: string
                required:
                - image
                - job
                - message
                - phase
                type: object
              managedBy:
                default: Nobody
                description: "Who upgrades it: Ichor, Helm, Git, Manifests for any other tool, or Nobody for an operator outside the cluster."
                enum:
                - Ichor
                - Helm
                - Git
                - Manifests
                - Nobody
                type: string
              namespace:
                default: ""
                description: The namespace that it was started for.
                type: string
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              version:
                default: ""
                description: The operator's version.
                type: string
            type: object
        required:
        - spec
        title: IchorInstallation
        type: object
        x-kubernetes-validations:
        - message: there is only one, and it is named ichor
          rule: self.metadata.name == 'ichor'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosclusters.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    categories:
    - ichor
    kind: TalosCluster
    plural: talosclusters
    singular: taloscluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.talosVersion
      name: Talos
      type: string
    - jsonPath: .spec.kubernetesVersion
      name: Kubernetes
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A Talos Linux cluster: its versions, endpoint, topology and network."
        properties:
          spec:
            description: The cluster that is wanted.
            properties:
              certSANs:
                description: >-
                  Further names and addresses for the certificates of the Talos and Kubernetes
                  APIs.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              cni:
                default:
                  preset: flannel
                description: The pod network.
                properties:
                  chart:
                    description: With custom, the CNI's chart. With cilium, what differs from the default one.
                    nullable: true
                    properties:
                      name:
                        description: >-
                          Its name in the repository, an oci:// reference, or a path on the machine that
                          runs the CLI.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      repository:
                        description: The URL of its repository.
                        maxLength: 512
                        minLength: 1
                        nullable: true
                        type: string
                      values:
                        description: Its values. Whoever may read this object reads them.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      version:
                        description: Its version. Defaults to the latest.
                        maxLength: 64
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                  kubeProxy:
                    description: >-
                      Whether kube-proxy runs, or the CNI does its work. `ichor components install`
                      completes a switch.
                    enum:
                    - enabled
                    - replaced
                    type: string
                  manifests:
                    description: With custom, the URLs of manifests that Talos applies.
                    items:
                      maxLength: 2048
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                  preset:
                    default: flannel
                    description: >-
                      Talos installs flannel, and the CLI installs cilium. custom takes manifests or
                      a chart. With none, you see to it.
                    enum:
                    - flannel
                    - cilium
                    - custom
                    - none
                    type: string
                type: object
              components:
                description: >-
                  Charts that `ichor init` and `ichor components install` install once, after the
                  CNI.
                items:
                  description: >-
                    A Helm chart that the CLI installs once. It is an ordinary release from then
                    on, and Ichor leaves it alone.
                  properties:
                    chart:
                      description: The chart.
                      properties:
                        name:
                          description: >-
                            Its name in the repository, an oci:// reference, or a path on the machine that
                            runs the CLI.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        repository:
                          description: The URL of its repository.
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        values:
                          description: Its values. Whoever may read this object reads them.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: Its version. Defaults to the latest.
                          maxLength: 64
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    name:
                      description: The release's name. flux and argocd need no chart.
                      maxLength: 53
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: The release's namespace. Defaults to its name, or to flux-system for flux.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    privileged:
                      description: >-
                        Whether a namespace that is made for it admits privileged pods, which Talos
                        otherwise refuses.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
              controlPlane:
                description: The control plane's size and use.
                properties:
                  count:
                    description: "How many control planes there are: 1, 3 or 5."
                    enum:
                    - 1
                    - 3
                    - 5
                    format: uint8
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                  schedulable:
                    description: Whether ordinary pods run on control planes.
                    type: boolean
                required:
                - count
                - schedulable
                type: object
              credentials:
                description: Which Secrets the operator writes for the cluster.
                properties:
                  generateBundle:
                    default: false
                    description: >-
                      Whether it makes the Secret that secretsRef names, if that is missing and every
                      machine is blank.
                    type: boolean
                  publish:
                    default: true
                    description: >-
                      Whether it keeps an administrator's client configs in the Secrets
                      NAME-kubeconfig and NAME-talosconfig.
                    type: boolean
                type: object
              discovery:
                description: Where to look for blank machines.
                properties:
                  addresses:
                    description: >-
                      IP addresses, and IPv4 ranges of up to 4,096, such as 192.0.2.0/24 or
                      192.0.2.10-192.0.2.50.
                    items:
                      maxLength: 64
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  defaultsRules:
                    description: The first rule that matches a newly found machine fills in its spec.
                    items:
                      description: What a newly found machine of some kind is given.
                      properties:
                        approve:
                          description: >-
                            Whether it is installed as a worker with nobody's word. Anything in the scanned
                            ranges can claim to match.
                          type: boolean
                        disks:
                          description: Its other disks.
                          items:
                            description: One of a found machine's disks, and what it is for.
                            properties:
                              match:
                                description: Which disk. Without it, the volume goes on a shared install disk.
                                nullable: true
                                properties:
                                  devPath:
                                    description: Its device path, such as /dev/nvme*.
                                    maxLength: 256
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  maxGB:
                                    description: Its greatest size, in the same unit.
                                    format: uint32
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                  minGB:
                                    description: Its least size, in gigabytes of 10⁹ bytes.
                                    format: uint32
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                  model:
                                    description: The maker's name for it.
                                    maxLength: 256
                                    minLength: 1
                                    nullable: true
                                    type: string
                                type: object
                              name:
                                description: The volume's name, for any role but ephemeral.
                                maxLength: 34
                                minLength: 1
                                nullable: true
                                type: string
                              role:
                                description: What it is for.
                                enum:
                                - ephemeral
                                - userVolume
                                - storage
                                type: string
                            required:
                            - role
                            type: object
                          maxItems: 32
                          type: array
                        encryption:
                          description: How its volumes are encrypted.
                          nullable: true
                          properties:
                            key:
                              description: Where the key comes from.
                              enum:
                              - nodeID
                              - tpm
                              - kms
                              type: string
                            kmsEndpoint:
                              description: With kms, the server's URL.
                              maxLength: 512
                              minLength: 1
                              nullable: true
                              type: string
                          required:
                          - key
                          type: object
                        hostname:
                          description: >-
                            Its host name and the name of its object, with {serial}, {mac}, {uuid} or
                            {address} in it.
                          maxLength: 128
                          minLength: 1
                          nullable: true
                          type: string
                        installDisk:
                          description: Which disk to install on.
                          nullable: true
                          properties:
                            devPath:
                              description: Its device path, such as /dev/nvme*.
                              maxLength: 256
                              minLength: 1
                              nullable: true
                              type: string
                            maxGB:
                              description: Its greatest size, in the same unit.
                              format: uint32
                              minimum: 0.0
                              nullable: true
                              type: integer
                            minGB:
                              description: Its least size, in gigabytes of 10⁹ bytes.
                              format: uint32
                              minimum: 0.0
                              nullable: true
                              type: integer
                            model:
                              description: The maker's name for it.
                              maxLength: 256
                              minLength: 1
                              nullable: true
                              type: string
                          type: object
                        match:
                          description: What the machine must be. Without it, any machine matches.
                          properties:
                            address:
                              description: An address or range that it was found in.
                              maxLength: 64
                              minLength: 1
                              nullable: true
                              type: string
                            mac:
                              description: One of its MAC addresses.
                              maxLength: 32
                              minLength: 1
                              nullable: true
                              type: string
                            model:
                              description: Its maker and product, as status.hardware.model shows them.
                              maxLength: 256
                              minLength: 1
                              nullable: true
                              type: string
                            serial:
                              description: Its serial number.
                              maxLength: 256
                              minLength: 1
                              nullable: true
                              type: string
                          type: object
                        name:
                          description: The name that the machine's defaultsRule and its label ichor.dev/rule get.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        nodeLabels:
                          additionalProperties:
                            type: string
                          description: Labels for its Node.
                          type: object
                        role:
                          description: What a machine does in the cluster.
                          enum:
                          - controlplane
                          - worker
                          nullable: true
                          type: string
                        systemDiskLayout:
                          description: Whether the install disk also holds volumes.
                          enum:
                          - dedicated
                          - shared
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: only a rule with role worker and an installDisk can approve
                        rule: "!has(self.approve) || !self.approve || has(self.role) && self.role == 'worker' && has(self.installDisk)"
                    maxItems: 64
                    type: array
                  interval:
                    description: The pause between two scans. Defaults to 30s.
                    maxLength: 32
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              driftPolicy:
                default: warn
                description: "What happens to a config that was changed behind Ichor's back: warn leaves it, correct undoes it."
                enum:
                - warn
                - correct
                type: string
              endpoint:
                description: Where clients and nodes reach the Kubernetes API.
                properties:
                  address:
                    description: An IP address or, for type address, a DNS name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[0-9A-Za-z.:-]+$
                    type: string
                  port:
                    default: 6443
                    description: The port.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  type:
                    description: |-
                      With vip, the control planes share the address among themselves. With address, it is a node, a load balancer
                      or a DNS name.
                    enum:
                    - vip
                    - address
                    type: string
                required:
                - address
                - type
                type: object
              gitops:
                description: What the CLI and the UI leave to Git.
                properties:
                  mode:
                    description: >-
                      With detect, the specs of objects that Flux or Argo CD has applied. With
                      strict, all specs and all approvals.
                    enum:
                    - detect
                    - strict
                    type: string
                type: object
              images:
                description: Where the machines' images come from, and what is built into Talos's.
                properties:
                  extensions:
                    description: >-
                      The official extensions of every machine, such as iscsi-tools. An empty list
                      means none.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                  factory:
                    description: >-
                      The Image Factory's host, with a port or path if it has one. Defaults to
                      factory.talos.dev.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[^/@\s]+(/[^/@:\s]+)*$
                    type: string
                  factoryURL:
                    description: The URL of the Image Factory's API, if that is not https:// and the factory.
                    maxLength: 512
                    nullable: true
                    pattern: ^https?://[^@?#\s]+$
                    type: string
                  kernelArgs:
                    description: Arguments for every machine's kernel.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  kubernetesRepository:
                    description: >-
                      Where the kubelet, kube-proxy and the control plane's components come from,
                      such as registry.example.com/k8s.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[^/@\s]+(/[^/@:\s]+)*$
                    type: string
                  mirrors:
                    description: Where machines pull a registry's images from.
                    items:
                      description: Where machines pull one registry's images from.
                      properties:
                        credentialsRef:
                          description: The Secret whose keys username and password the mirrors ask for.
                          nullable: true
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        endpoints:
                          description: The mirrors' URLs, in the order to try them.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 8
                          minItems: 1
                          type: array
                        overridePath:
                          description: Whether the URLs' paths are used as they are, without /v2 after them.
                          type: boolean
                        registry:
                          description: The registry's host, such as docker.io, or * for all.
                          maxLength: 253
                          minLength: 1
                          type: string
                        skipFallback:
                          description: Whether the registry itself is never tried.
                          type: boolean
                      required:
                      - endpoints
                      - registry
                      type: object
                    maxItems: 64
                    type: array
                  overlay:
                    description: The single-board computer that every machine is.
                    nullable: true
                    properties:
                      image:
                        description: The overlay that has it, such as sbc-raspberrypi.
                        maxLength: 128
                        minLength: 1
                        type: string
                      name:
                        description: The board, such as rpi_generic.
                        maxLength: 128
                        minLength: 1
                        type: string
                    required:
                    - image
                    - name
                    type: object
                  schematic:
                    description: |-
                      The id of a schematic that machines are to run, in place of extensions, kernelArgs and overlay. With none of
                      the four, each machine keeps the schematic that it runs.
                    nullable: true
                    pattern: ^[0-9a-f]{64}$
                    type: string
                  skipRegistration:
                    description: >-
                      Whether schematics are used without being registered first, for a site that
                      mirrors the installers.
                    type: boolean
                type: object
              integrations:
                description: Receivers of notifications, Alertmanagers, and links for the UI.
                items:
                  description: Something outside that hears of the cluster, or that the UI links to.
                  properties:
                    blockedAfter:
                      description: >-
                        How long an operation may stand still before a receiver is told that it is
                        blocked. Defaults to 15m.
                      minLength: 2
                      nullable: true
                      pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                      type: string
                    events:
                      description: What a receiver is told of. Without it, everything.
                      items:
                        description: What a receiver can be told of.
                        enum:
                        - operationStarted
                        - operationEnded
                        - operationBlocked
                        - operationFailed
                        - drift
                        - backupFailed
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                    headersRef:
                      description: A Secret, each of whose keys is sent as an HTTP header.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    name:
                      description: What to call it in logs and metrics, and a link's text.
                      maxLength: 63
                      minLength: 1
                      type: string
                    silences:
                      description: What an Alertmanager silences while an operation is under way.
                      items:
                        description: A silence in Alertmanager.
                        properties:
                          matchers:
                            description: An alert is silenced if it meets all of them.
                            items:
                              description: A test of one of an alert's labels.
                              properties:
                                matchType:
                                  default: "="
                                  description: How they are compared.
                                  enum:
                                  - "="
                                  - "!="
                                  - =~
                                  - "!~"
                                  type: string
                                name:
                                  description: The label.
                                  minLength: 1
                                  type: string
                                value:
                                  description: The text or regular expression.
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            minItems: 1
                            type: array
                          maxDuration:
                            default: 4h
                            description: For how long it is renewed at most.
                            pattern: ^([0-9]+[smh])+$
                            type: string
                        required:
                        - matchers
                        type: object
                      maxItems: 16
                      minItems: 1
                      type: array
                    type:
                      description: What it is.
                      enum:
                      - webhook
                      - slack
                      - discord
                      - ntfy
                      - alertmanager
                      - link
                      type: string
                    url:
                      description: A link's target, or an Alertmanager's address.
                      maxLength: 2048
                      nullable: true
                      pattern: ^https?://
                      type: string
                    urlFrom:
                      description: The key of a Secret that holds the URL.
                      nullable: true
                      properties:
                        key:
                          description: The key.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                  required:
                  - name
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of url and urlFrom
                    rule: has(self.url) != has(self.urlFrom)
                  - message: "a link takes url, and a receiver's URL is a secret: urlFrom"
                    rule: self.type == 'alertmanager' || (self.type == 'link') == has(self.url)
                  - message: alertmanager needs silences, and no other type takes any
                    rule: (self.type == 'alertmanager') == has(self.silences)
                maxItems: 32
                type: array
              kubernetesVersion:
                description: The Kubernetes release, such as v1.36.3.
                maxLength: 64
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                type: string
              monitoring:
                description: Exposes the metrics of etcd, the controller manager and the scheduler.
                nullable: true
                properties:
                  allowedCIDRs:
                    description: >-
                      Who may reach them. Give the pod subnets and the nodes' own for a Prometheus in
                      the cluster.
                    items:
                      maxLength: 49
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                  expose:
                    description: Whose to expose. Without it, those of all three.
                    items:
                      description: A part of the control plane that has metrics.
                      enum:
                      - etcd
                      - controllerManager
                      - scheduler
                      type: string
                    maxItems: 3
                    minItems: 1
                    type: array
                required:
                - allowedCIDRs
                type: object
              network:
                default:
                  podSubnets:
                  - 10.244.0.0/16
                  serviceSubnets:
                  - 10.96.0.0/12
                description: The cluster's own address ranges.
                properties:
                  podSubnets:
                    default:
                    - 10.244.0.0/16
                    description: The ranges that pods get addresses from, at most one per address family.
                    items:
                      maxLength: 49
                      type: string
                    maxItems: 2
                    minItems: 1
                    type: array
                  serviceSubnets:
                    default:
                    - 10.96.0.0/12
                    description: The ranges that Services get addresses from, at most one per address family.
                    items:
                      maxLength: 49
                      type: string
                    maxItems: 2
                    minItems: 1
                    type: array
                type: object
                x-kubernetes-validations:
                - message: podSubnets cannot change after creation
                  rule: self.podSubnets == oldSelf.podSubnets
                - message: serviceSubnets cannot change after creation
                  rule: self.serviceSubnets == oldSelf.serviceSubnets
              secretsRef:
                description: >-
                  The Secret whose key secrets.yaml holds the cluster's keys, as `talosctl gen
                  secrets` writes them.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              suspend:
                description: >-
                  Whether Ichor starts nothing on any machine. It still reports, and sees through
                  what is under way.
                type: boolean
              talosVersion:
                description: The Talos release that machines run, such as v1.14.3.
                maxLength: 64
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                type: string
              upgradeStrategy:
                description: How changes and operations spread over the machines.
                properties:
                  canary:
                    description: >-
                      How many workers an operation takes first, to soak before the rest. Defaults to
                      none.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  drain:
                    description: How pods leave a machine before it goes down.
                    properties:
                      force:
                        description: >-
                          Whether pods that no controller would make again are evicted too. Otherwise one
                          blocks the drain.
                        type: boolean
                      sparePods:
                        description: The pods that are not evicted, and go down with the machine.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: >-
                              matchExpressions is a list of label selector requirements. The requirements are
                              ANDed.
                            items:
                              description: >-
                                A label selector requirement is a selector that contains values, a key, and an
                                operator that relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector applies to.
                                  type: string
                                operator:
                                  description: >-
                                    operator represents a key's relationship to a set of values. Valid operators
                                    are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: >-
                                    values is an array of string values. If the operator is In or NotIn, the values
                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                    array must be empty. This array is replaced during a strategic merge patch.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: >-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                              "key", the operator is "In", and the values array contains only "value". The
                              requirements are ANDed.
                            type: object
                        type: object
                      timeout:
                        description: >-
                          How long a drain may take before the operation fails. Without it, a blocked
                          drain waits for ever.
                        minLength: 2
                        nullable: true
                        pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                        type: string
                    type: object
                  healthChecks:
                    description: What must hold before each batch.
                    items:
                      description: A CEL expression that objects in the cluster must satisfy.
                      properties:
                        apiVersion:
                          description: The objects' group and version, such as apps/v1.
                          minLength: 1
                          type: string
                        description:
                          description: What to call the check in messages.
                          nullable: true
                          type: string
                        expr:
                          description: What must be true of each, in terms of `object` and `status`.
                          minLength: 1
                          type: string
                        kind:
                          description: Their kind.
                          minLength: 1
                          type: string
                        labelSelector:
                          description: The objects with these labels, of which there must be one.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        name:
                          description: >-
                            The one object, which must exist. Without this or labelSelector, every object
                            of the kind, if there is any.
                          nullable: true
                          type: string
                        namespace:
                          description: Their namespace. Without it, all.
                          nullable: true
                          type: string
                        timeout:
                          description: >-
                            How long it may fail before a warning event says so. It never fails the run.
                            Defaults to 10m.
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]+[smh])+$
                          type: string
                      required:
                      - apiVersion
                      - expr
                      - kind
                      type: object
                      x-kubernetes-validations:
                      - message: give name or labelSelector, not both
                        rule: "!has(self.name) || self.name == '' || !has(self.labelSelector)"
                    maxItems: 64
                    type: array
                  healthTimeout:
                    description: >-
                      How long a machine may be unhealthy after a live change before the change
                      counts as failed. Defaults to 2m.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                    type: string
                  hookNamespace:
                    description: The namespace that hooks run in. Defaults to kube-system.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  hooks:
                    description: Jobs that run in the managed cluster before and after an operation.
                    properties:
                      post:
                        description: >-
                          After the last machine, and after a failure or an abort. One that fails is only
                          reported.
                        items:
                          description: A Job with one container.
                          properties:
                            activeDeadlineSeconds:
                              description: How long the Job may take. Defaults to 600.
                              format: int64
                              minimum: 1.0
                              nullable: true
                              type: integer
                            args:
                              description: Its arguments.
                              items:
                                type: string
                              type: array
                            backoffLimit:
                              description: How often a failed pod is tried again. Defaults to 0.
                              format: int32
                              minimum: 0.0
                              nullable: true
                              type: integer
                            command:
                              description: The container's entry point.
                              items:
                                type: string
                              type: array
                            env:
                              description: As in a container.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            envFrom:
                              description: As in a container.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            image:
                              description: The container's image.
                              minLength: 1
                              type: string
                            imagePullPolicy:
                              description: Always, Never or IfNotPresent, which is the default.
                              enum:
                              - Always
                              - Never
                              - IfNotPresent
                              nullable: true
                              type: string
                            name:
                              description: Its name, which no other in the list has.
                              maxLength: 63
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            serviceAccountName:
                              description: The pod's ServiceAccount.
                              nullable: true
                              type: string
                            volumeMounts:
                              description: As in a container.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            volumes:
                              description: As in a pod.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          required:
                          - image
                          - name
                          type: object
                        type: array
                      pre:
                        description: Before the first machine. If one fails, no machine is touched.
                        items:
                          description: A Job with one container.
                          properties:
                            activeDeadlineSeconds:
                              description: How long the Job may take. Defaults to 600.
                              format: int64
                              minimum: 1.0
                              nullable: true
                              type: integer
                            args:
                              description: Its arguments.
                              items:
                                type: string
                              type: array
                            backoffLimit:
                              description: How often a failed pod is tried again. Defaults to 0.
                              format: int32
                              minimum: 0.0
                              nullable: true
                              type: integer
                            command:
                              description: The container's entry point.
                              items:
                                type: string
                              type: array
                            env:
                              description: As in a container.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            envFrom:
                              description: As in a container.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            image:
                              description: The container's image.
                              minLength: 1
                              type: string
                            imagePullPolicy:
                              description: Always, Never or IfNotPresent, which is the default.
                              enum:
                              - Always
                              - Never
                              - IfNotPresent
                              nullable: true
                              type: string
                            name:
                              description: Its name, which no other in the list has.
                              maxLength: 63
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            serviceAccountName:
                              description: The pod's ServiceAccount.
                              nullable: true
                              type: string
                            volumeMounts:
                              description: As in a container.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            volumes:
                              description: As in a pod.
                              items:
                                description: Part of a pod, which the API server checks when the Job is made.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          required:
                          - image
                          - name
                          type: object
                        type: array
                    type: object
                  maxUnavailable:
                    description: "How many workers an operation may have down at once: a number, or a percentage such as 25%. Defaults to 1."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  onFailure:
                    description: >-
                      With stop, a machine whose upgrade failed is left as it is. With rollback, it
                      is put back first.
                    enum:
                    - stop
                    - rollback
                    type: string
                  rebootMode:
                    description: With powercycle, machines reboot through their firmware and not by kexec.
                    enum:
                    - default
                    - powercycle
                    type: string
                  soak:
                    description: >-
                      How long canaries must stay healthy before other machines follow. Defaults to
                      30s.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                    type: string
                  start:
                    description: >-
                      Whether an operation that Ichor proposes waits for approval (manual) or starts
                      by itself (automatic).
                    enum:
                    - manual
                    - automatic
                    type: string
                  timeout:
                    description: >-
                      How long each step on a machine may take in an operation, the drain aside.
                      Defaults to 30m.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                    type: string
                  topologyKey:
                    description: >-
                      The Node label that names a failure domain. Workers that go down together are
                      all in one.
                    maxLength: 317
                    minLength: 1
                    nullable: true
                    type: string
                  via:
                    description: >-
                      The releases to pass through on the way to a later minor, in place of those
                      that Ichor knows.
                    properties:
                      kubernetes:
                        description: Kubernetes releases.
                        items:
                          maxLength: 64
                          pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                          type: string
                        maxItems: 32
                        type: array
                      talos:
                        description: Talos releases.
                        items:
                          maxLength: 64
                          pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                          type: string
                        maxItems: 32
                        type: array
                    type: object
                  windows:
                    description: When a batch may start. Without any, always.
                    items:
                      description: A recurring time in which disruptive work may start.
                      properties:
                        duration:
                          description: How long it stays open, up to 168h.
                          pattern: ^([0-9]+[smh])+$
                          type: string
                        start:
                          description: >-
                            When it opens, as five cron fields. The day of the month and the day of the
                            week must both match.
                          minLength: 9
                          type: string
                        timezone:
                          default: UTC
                          description: The IANA time zone of start.
                          type: string
                      required:
                      - duration
                      - start
                      type: object
                    maxItems: 64
                    type: array
                type: object
              versionContract:
                description: |-
                  The Talos release whose config format and defaults are rendered, such as v1.14. It stays as it is when Talos
                  is upgraded.
                maxLength: 64
                pattern: ^v?[0-9]+\.[0-9]+(\.[0-9A-Za-z.-]+)?$
                type: string
            required:
            - controlPlane
            - endpoint
            - kubernetesVersion
            - secretsRef
            - talosVersion
            - versionContract
            type: object
          status:
            default:
              observedGeneration: 0
            description: What Ichor has seen of the cluster, and what it has set out to do.
            nullable: true
            properties:
              approvedPlans:
                description: >-
                  The machines' plans that were approved through the cluster and are yet to be
                  carried out.
                items:
                  type: string
                type: array
              bootstrap:
                description: The founding of etcd.
                nullable: true
                properties:
                  done:
                    description: Whether etcd has been founded. Ichor never asks again afterwards.
                    type: boolean
                  machine:
                    description: The machine chosen to found etcd. Absent if the cluster existed already.
                    nullable: true
                    type: string
                  requestedAt:
                    description: When a request whose fate is not known was made.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              caExpiry:
                additionalProperties:
                  description: >-
                    Time is a wrapper around time.Time which supports correct marshaling to YAML
                    and JSON.  Wrappers are provided for many of the factory methods that the time
                    package offers.
                  format: date-time
                  type: string
                description: "When each of the CAs expires: talos, kubernetes, etcd and aggregator."
                type: object
              conditions:
                default: []
                description: >-
                  Ready, and Reconciling, Stalled, CAExpiring, BundleOutdated or
                  IntegrationInvalid while they hold.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlanes:
                default: 0
                description: How many approved control planes are configured.
                format: uint32
                minimum: 0.0
                type: integer
              defragmentedAfter:
                description: The start of the last backup after which a defragmentation was proposed.
                format: date-time
                nullable: true
                type: string
              etcdVolumes:
                additionalProperties:
                  type: string
                description: >-
                  By control plane, the UUID of the filesystem that holds etcd. If none is as it
                  was, etcd has been restored.
                type: object
              halted:
                additionalProperties:
                  type: string
                description: >-
                  By type and machine, the last proposal if it failed or was called off. The next
                  one then needs approval.
                type: object
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              operator:
                description: >-
                  The Lease, as NAMESPACE/NAME, whose holder runs the cluster. No other operator
                  does while that is held.
                nullable: true
                type: string
              plan:
                description: >-
                  The hash of all changes that await approval. Set the annotation
                  ichor.dev/approve to it to approve them all.
                nullable: true
                type: string
              proposals:
                description: The number of the last operation that Ichor proposed.
                format: uint32
                minimum: 0.0
                type: integer
              readyMachines:
                default: 0
                description: How many machines are ready.
                format: uint32
                minimum: 0.0
                type: integer
              removed:
                description: >-
                  Hashes of the identities of the machines last removed. No discovery rule
                  approves those again.
                items:
                  type: string
                type: array
              restoredAt:
                description: >-
                  When etcd was restored. Ichor touches no machine until the annotation
                  ichor.dev/resume is set to this.
                format: date-time
                nullable: true
                type: string
              rotatedTo:
                description: The fingerprint of the bundle that the last rotation brought to every machine.
                nullable: true
                type: string
              workers:
                default: 0
                description: How many approved workers are configured.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: TalosCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosmachines.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    categories:
    - ichor
    kind: TalosMachine
    plural: talosmachines
    singular: talosmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.endpoint
      name: Endpoint
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.talosVersion
      name: Talos
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "One machine of a Talos Linux cluster: its address, approval, role and install target."
        properties:
          spec:
            description: The machine that is wanted.
            properties:
              approvalState:
                default: pending
                description: >-
                  Only an approved machine is sent a config or shown the cluster's credentials. A
                  rejected one is never dialled.
                enum:
                - pending
                - approved
                - rejected
                type: string
              clusterRef:
                description: The cluster that the machine belongs to.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              defaultsRule:
                description: The discovery rule that filled in this spec. It has no effect.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              disks:
                description: Its volumes, and the disks that are kept for a storage system.
                items:
                  description: >-
                    A volume, or a disk that is kept for a storage system. Talos lays out each
                    once, and ignores later edits.
                  properties:
                    disk:
                      description: The disk. Without it, the volume goes on the install disk.
                      maxProperties: 1
                      nullable: true
                      oneOf:
                      - required:
                        - devPath
                      - required:
                        - wwid
                      - required:
                        - serial
                      - required:
                        - byIDPath
                      - required:
                        - busPath
                      properties:
                        busPath:
                          description: The disk's place on its bus.
                          maxLength: 512
                          minLength: 1
                          type: string
                        byIDPath:
                          description: A link below /dev/disk/by-id.
                          maxLength: 512
                          minLength: 1
                          type: string
                        devPath:
                          description: The device path, such as /dev/sda. It can differ from boot to boot.
                          maxLength: 512
                          minLength: 1
                          type: string
                        serial:
                          description: The disk's serial number.
                          maxLength: 512
                          minLength: 1
                          type: string
                        wwid:
                          description: The disk's world wide identifier.
                          maxLength: 512
                          minLength: 1
                          type: string
                      type: object
                    filesystem:
                      description: A user volume's filesystem, such as ext4. Defaults to xfs.
                      maxLength: 16
                      minLength: 1
                      nullable: true
                      type: string
                    maxSize:
                      description: The most that it takes. Defaults to all that is free.
                      maxLength: 32
                      minLength: 1
                      nullable: true
                      type: string
                    minSize:
                      description: The least room that it needs, such as 10GiB.
                      maxLength: 32
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      description: Its name, for any role but ephemeral. A user volume is mounted at /var/mnt/NAME.
                      maxLength: 34
                      minLength: 1
                      nullable: true
                      pattern: ^[A-Za-z0-9-]+$
                      type: string
                    role:
                      description: What it is for.
                      enum:
                      - ephemeral
                      - userVolume
                      - storage
                      type: string
                  required:
                  - role
                  type: object
                maxItems: 32
                type: array
              encryption:
                description: How its volumes are encrypted. It takes effect only at an install.
                nullable: true
                properties:
                  key:
                    description: Where the key comes from.
                    enum:
                    - nodeID
                    - tpm
                    - kms
                    type: string
                  kmsEndpoint:
                    description: With kms, the server's URL.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - key
                type: object
              endpoint:
                description: >-
                  The machine's own address or DNS name, with a port if the Talos API is not on
                  50000. Never the cluster's VIP.
                maxLength: 260
                minLength: 1
                pattern: ^[\]\[0-9A-Za-z.:-]+$
                type: string
              forceRemove:
                description: >-
                  Whether a removal goes ahead although the machine does not answer. It is then
                  not wiped, and keeps its keys.
                type: boolean
              hostname:
                description: The host name. Without it, Talos takes one from DHCP or makes one up.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              identity:
                description: >-
                  The hardware that must answer at the endpoint. Without it, the first contact is
                  pinned in the status.
                nullable: true
                properties:
                  macAddresses:
                    description: The permanent addresses of the physical links. One in common is enough.
                    items:
                      type: string
                    type: array
                  serial:
                    description: The SMBIOS serial number.
                    type: string
                  uuid:
                    description: The SMBIOS UUID.
                    type: string
                type: object
              images:
                description: What its Talos has beside what the cluster's images give.
                properties:
                  extensions:
                    description: Further official extensions.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                  kernelArgs:
                    description: Further arguments for the kernel.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  overlay:
                    description: The single-board computer that it is, in place of the cluster's.
                    nullable: true
                    properties:
                      image:
                        description: The overlay that has it, such as sbc-raspberrypi.
                        maxLength: 128
                        minLength: 1
                        type: string
                      name:
                        description: The board, such as rpi_generic.
                        maxLength: 128
                        minLength: 1
                        type: string
                    required:
                    - image
                    - name
                    type: object
                type: object
              install:
                description: Where and from what Talos is installed.
                properties:
                  disk:
                    description: The disk to install on. Whatever it holds is lost.
                    maxProperties: 1
                    nullable: true
                    oneOf:
                    - required:
                      - devPath
                    - required:
                      - wwid
                    - required:
                      - serial
                    - required:
                      - byIDPath
                    - required:
                      - busPath
                    properties:
                      busPath:
                        description: The disk's place on its bus.
                        maxLength: 512
                        minLength: 1
                        type: string
                      byIDPath:
                        description: A link below /dev/disk/by-id.
                        maxLength: 512
                        minLength: 1
                        type: string
                      devPath:
                        description: The device path, such as /dev/sda. It can differ from boot to boot.
                        maxLength: 512
                        minLength: 1
                        type: string
                      serial:
                        description: The disk's serial number.
                        maxLength: 512
                        minLength: 1
                        type: string
                      wwid:
                        description: The disk's world wide identifier.
                        maxLength: 512
                        minLength: 1
                        type: string
                    type: object
                  image:
                    description: |-
                      The installer's repository, without a tag: the tag follows the cluster's talosVersion. Defaults to the one for
                      the cluster's images.schematic, or else for the schematic that the machine runs.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    pattern: ^([^/@\s]+/)*[^/@:\s]+$
                    type: string
                  wipe:
                    description: Whether the installer zeroes the disk first.
                    type: boolean
                type: object
              keptImages:
                description: |-
                  Images that its config names at odds with its versions, as `talosctl upgrade` leaves the installer's. Adoption
                  writes them, so that the config need not change. None of them is ever sent to a machine that does not have it.
                items:
                  description: An image that stays as a machine's config has it, until the next upgrade.
                  properties:
                    image:
                      description: The image with its tag. Without it, the config names none.
                      maxLength: 512
                      minLength: 1
                      nullable: true
                      type: string
                    of:
                      description: Whose image it is.
                      enum:
                      - installer
                      - kubelet
                      - kube-apiserver
                      - kube-controller-manager
                      - kube-scheduler
                      - kube-proxy
                      type: string
                    whileVersion:
                      description: "It is kept while this is the machine's wanted release: of Talos for the installer, and else of Kubernetes."
                      maxLength: 64
                      pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                      type: string
                  required:
                  - of
                  - whileVersion
                  type: object
                maxItems: 6
                type: array
              kubernetesVersion:
                description: The Kubernetes release that it runs, in place of the cluster's.
                maxLength: 64
                nullable: true
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                type: string
              network:
                description: The machine's links.
                properties:
                  links:
                    description: The links to use. Without any, Talos asks for an address by DHCP on all.
                    items:
                      description: One physical link, or a bond of several.
                      properties:
                        addresses:
                          description: Its static addresses, such as 192.0.2.11/24 or 2001:db8::b/64.
                          items:
                            maxLength: 49
                            minLength: 1
                            type: string
                          maxItems: 8
                          type: array
                        bond:
                          description: The physical links that it is made of, in place of mac.
                          nullable: true
                          properties:
                            macs:
                              description: Their permanent MAC addresses.
                              items:
                                pattern: ^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$
                                type: string
                              maxItems: 8
                              minItems: 1
                              type: array
                            mode:
                              description: >-
                                Linux's name for how they share the traffic, such as 802.3ad. Defaults to
                                active-backup.
                              maxLength: 16
                              minLength: 1
                              nullable: true
                              type: string
                          required:
                          - macs
                          type: object
                        dhcp:
                          description: The address families for which it asks DHCP.
                          items:
                            description: A version of IP.
                            enum:
                            - ipv4
                            - ipv6
                            type: string
                          maxItems: 2
                          type: array
                        gateways:
                          description: Its default gateways, one for each address family.
                          items:
                            maxLength: 45
                            minLength: 1
                            type: string
                          maxItems: 2
                          type: array
                        mac:
                          description: The permanent MAC address of the physical link.
                          nullable: true
                          pattern: ^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$
                          type: string
                        mtu:
                          description: Its MTU.
                          format: uint32
                          maximum: 65535.0
                          minimum: 576.0
                          nullable: true
                          type: integer
                        name:
                          description: A name of your choice, such as lan or bond0. Its VLANs are called NAME.ID.
                          maxLength: 10
                          minLength: 1
                          pattern: ^[a-z][a-z0-9]*$
                          type: string
                        vlans:
                          description: The VLANs on top of it.
                          items:
                            description: A tagged network on a link.
                            properties:
                              addresses:
                                description: Its static addresses.
                                items:
                                  maxLength: 49
                                  minLength: 1
                                  type: string
                                maxItems: 8
                                type: array
                              dhcp:
                                description: The address families for which it asks DHCP.
                                items:
                                  description: A version of IP.
                                  enum:
                                  - ipv4
                                  - ipv6
                                  type: string
                                maxItems: 2
                                type: array
                              gateways:
                                description: Its default gateways, one for each address family.
                                items:
                                  maxLength: 45
                                  minLength: 1
                                  type: string
                                maxItems: 2
                                type: array
                              id:
                                description: Its tag.
                                format: uint16
                                maximum: 4094.0
                                minimum: 1.0
                                type: integer
                              mtu:
                                description: Its MTU.
                                format: uint32
                                maximum: 65535.0
                                minimum: 576.0
                                nullable: true
                                type: integer
                            required:
                            - id
                            type: object
                          maxItems: 32
                          type: array
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                  nameservers:
                    description: The addresses of name servers, in place of those from DHCP.
                    items:
                      maxLength: 45
                      minLength: 1
                      type: string
                    maxItems: 8
                    type: array
                  vipLink:
                    description: |-
                      The link on which a control plane announces the cluster's VIP. Defaults to the one whose subnet holds it.
                      Without links, only the machine can tell that, so rendering from files needs this.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              nodeLabels:
                additionalProperties:
                  type: string
                description: Labels for the machine's Node. A patch's labelSelector matches these.
                type: object
              role:
                description: What a machine does in the cluster.
                enum:
                - controlplane
                - worker
                nullable: true
                type: string
              systemDiskLayout:
                description: Whether the install disk also holds volumes.
                enum:
                - dedicated
                - shared
                type: string
              talosVersion:
                description: The Talos release that it runs, in place of the cluster's.
                maxLength: 64
                nullable: true
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                type: string
              upgradeHold:
                description: Whether upgrades and config rollouts that Ichor proposes leave this machine out.
                type: boolean
              versionContract:
                description: The contract that its config is rendered for, in place of the cluster's.
                maxLength: 64
                nullable: true
                pattern: ^v?[0-9]+\.[0-9]+(\.[0-9A-Za-z.-]+)?$
                type: string
            required:
            - clusterRef
            - endpoint
            type: object
            x-kubernetes-validations:
            - message: an approved machine needs a role
              rule: self.approvalState != 'approved' || has(self.role)
            - message: clusterRef cannot change
              rule: self.clusterRef == oldSelf.clusterRef
          status:
            default:
              observedGeneration: 0
            description: What Ichor has seen of the machine, and what it has set out to do.
            nullable: true
            properties:
              applied:
                description: The config last applied.
                nullable: true
                properties:
                  cni:
                    description: The CNI preset that it was rendered for.
                    enum:
                    - flannel
                    - cilium
                    - custom
                    - none
                    type: string
                  hash:
                    description: The SHA-256 of the config's meaning.
                    type: string
                  patches:
                    description: The patches that it was rendered from.
                    items:
                      type: string
                    type: array
                  renderedBy:
                    default: ""
                    description: >-
                      The last version of Ichor that rendered it. What another renders differently
                      needs approval.
                    type: string
                  schedulable:
                    description: Whether control planes were schedulable.
                    type: boolean
                  storages:
                    description: The TalosStorages that it was rendered from.
                    items:
                      type: string
                    type: array
                  versionContract:
                    description: The contract that it was rendered for.
                    type: string
                required:
                - cni
                - hash
                - schedulable
                - versionContract
                type: object
              certificate:
                description: >-
                  The fingerprint of its maintenance certificate, which is pinned from its
                  approval on.
                nullable: true
                type: string
              conditions:
                default: []
                description: >-
                  Ready, Reachable, Drifted and RebootRequired, and Reconciling or Stalled while
                  they hold.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              drift:
                description: How the live config differs from the one last applied.
                nullable: true
                properties:
                  hash:
                    description: The hash of the config that drifted.
                    type: string
                  paths:
                    description: The paths that differ. A long list is cut short, and says so.
                    items:
                      type: string
                    type: array
                required:
                - hash
                type: object
              expected:
                description: >-
                  A config that an operation has set out to send. It is no drift, and counts as
                  applied once it is live.
                nullable: true
                properties:
                  cni:
                    description: The CNI preset that it was rendered for.
                    enum:
                    - flannel
                    - cilium
                    - custom
                    - none
                    type: string
                  hash:
                    description: The SHA-256 of the config's meaning.
                    type: string
                  patches:
                    description: The patches that it was rendered from.
                    items:
                      type: string
                    type: array
                  renderedBy:
                    default: ""
                    description: >-
                      The last version of Ichor that rendered it. What another renders differently
                      needs approval.
                    type: string
                  schedulable:
                    description: Whether control planes were schedulable.
                    type: boolean
                  storages:
                    description: The TalosStorages that it was rendered from.
                    items:
                      type: string
                    type: array
                  versionContract:
                    description: The contract that it was rendered for.
                    type: string
                required:
                - cni
                - hash
                - schedulable
                - versionContract
                type: object
              extensions:
                description: The extensions that it runs.
                items:
                  type: string
                type: array
              hardware:
                description: What it said of itself while it was blank.
                nullable: true
                properties:
                  disks:
                    default: []
                    description: Its writable disks.
                    items:
                      description: A block device.
                      properties:
                        bootMedium:
                          description: Whether it holds Talos's ISO.
                          type: boolean
                        busPath:
                          default: ""
                          description: Its place on its bus.
                          type: string
                        devPath:
                          default: ""
                          description: Such as /dev/sda.
                          type: string
                        model:
                          default: ""
                          description: The maker's name for it.
                          type: string
                        serial:
                          default: ""
                          description: Its serial number.
                          type: string
                        size:
                          default: 0
                          description: In bytes.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        symlinks:
                          default: []
                          description: The links to it below /dev/disk.
                          items:
                            type: string
                          type: array
                        writable:
                          default: false
                          description: False for optical and read-only devices.
                          type: boolean
                        wwid:
                          default: ""
                          description: Its world wide identifier.
                          type: string
                      type: object
                    type: array
                  links:
                    default: []
                    description: Its links.
                    items:
                      description: A network link.
                      properties:
                        addresses:
                          default: []
                          description: Its addresses.
                          items:
                            type: string
                          type: array
                        mac:
                          default: ""
                          description: Its permanent MAC address.
                          type: string
                        name:
                          default: ""
                          description: The kernel's name for it.
                          type: string
                        up:
                          default: false
                          description: Whether it has a carrier.
                          type: boolean
                      type: object
                    type: array
                  model:
                    description: Its maker and product.
                    type: string
                  systemDisk:
                    description: The disk that has Talos already. Talos stays there, whatever install.disk says.
                    nullable: true
                    type: string
                type: object
              identity:
                description: The hardware that answered at first contact.
                nullable: true
                properties:
                  macAddresses:
                    description: The permanent addresses of the physical links. One in common is enough.
                    items:
                      type: string
                    type: array
                  serial:
                    description: The SMBIOS serial number.
                    type: string
                  uuid:
                    description: The SMBIOS UUID.
                    type: string
                type: object
              installer:
                description: >-
                  The installer's repository, as it follows from the cluster's images and what
                  the machine runs.
                nullable: true
                type: string
              isNew:
                description: Whether it has been provisioned, and has yet to be seen on the wanted Talos.
                type: boolean
              isRemoved:
                description: Whether it has been taken out of the cluster, and not been installed since.
                type: boolean
              isRestored:
                description: >-
                  Whether this status is from a snapshot, and the machine has not been found as
                  wanted since.
                type: boolean
              kubernetesVersion:
                description: The release of the kubelet that its config names.
                nullable: true
                type: string
              layout:
                description: How Talos has laid out its volumes.
                nullable: true
                properties:
                  ignored:
                    description: The volumes whose settings have been edited since, to no effect.
                    items:
                      type: string
                    type: array
                  of:
                    default: ""
                    description: The hash of the config that was last compared.
                    type: string
                  volumes:
                    additionalProperties:
                      type: string
                    description: By volume, the hash of the settings that it was first seen with.
                    type: object
                type: object
              moved:
                description: Where it has been followed to.
                nullable: true
                properties:
                  from:
                    description: The endpoint in its spec. An edit to that ends the following.
                    type: string
                  to:
                    description: Where it is dialled.
                    type: string
                required:
                - from
                - to
                type: object
              nodeName:
                description: The name of the machine's Node.
                nullable: true
                type: string
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              pending:
                description: How the wanted config differs from the live one.
                nullable: true
                properties:
                  impact:
                    description: The greatest impact among the paths.
                    enum:
                    - InstallOnly
                    - Live
                    - Network
                    - APIServerRestart
                    - Reboot
                    - Install
                    type: string
                  needsApproval:
                    description: Whether the change goes ahead only once it is approved.
                    type: boolean
                  paths:
                    description: The paths that differ. A long list is cut short, and says so.
                    items:
                      type: string
                    type: array
                  plan:
                    description: >-
                      The hash of this change. Set the annotation ichor.dev/approve to it to approve
                      the change.
                    type: string
                required:
                - impact
                - plan
                type: object
              provenChange:
                description: The signature of the last change that left this machine healthy.
                nullable: true
                type: string
              provisioning:
                description: The first config, on its way to the blank machine.
                nullable: true
                properties:
                  accepted:
                    description: Whether the machine said that it took the config.
                    type: boolean
                  certificate:
                    description: >-
                      The fingerprint of the maintenance certificate that it is sent to. The machine
                      makes a new one at each boot.
                    type: string
                  config:
                    description: The config.
                    properties:
                      cni:
                        description: The CNI preset that it was rendered for.
                        enum:
                        - flannel
                        - cilium
                        - custom
                        - none
                        type: string
                      hash:
                        description: The SHA-256 of the config's meaning.
                        type: string
                      patches:
                        description: The patches that it was rendered from.
                        items:
                          type: string
                        type: array
                      renderedBy:
                        default: ""
                        description: >-
                          The last version of Ichor that rendered it. What another renders differently
                          needs approval.
                        type: string
                      schedulable:
                        description: Whether control planes were schedulable.
                        type: boolean
                      storages:
                        description: The TalosStorages that it was rendered from.
                        items:
                          type: string
                        type: array
                      versionContract:
                        description: The contract that it was rendered for.
                        type: string
                    required:
                    - cni
                    - hash
                    - schedulable
                    - versionContract
                    type: object
                  startedAt:
                    description: When Ichor set out to send it.
                    format: date-time
                    type: string
                required:
                - certificate
                - config
                - startedAt
                type: object
              refusal:
                description: A config that the machine did not take. It is not sent again unless approved.
                nullable: true
                properties:
                  causes:
                    description: The objects that caused the change.
                    items:
                      type: string
                    type: array
                  hash:
                    description: The config's hash.
                    type: string
                  kind:
                    description: How it was refused.
                    enum:
                    - Invalid
                    - NeedsReboot
                    - Reverted
                    type: string
                  message:
                    description: What the machine said, without secrets.
                    type: string
                required:
                - hash
                - kind
                type: object
              revision:
                description: >-
                  Counts the configs applied or refused. It is part of every plan hash, so an
                  approval serves once.
                format: uint32
                minimum: 0.0
                type: integer
              schematic:
                description: The Image Factory schematic that it runs.
                nullable: true
                type: string
              sending:
                description: A change on its way to the machine.
                nullable: true
                properties:
                  change:
                    description: The change that it makes. Absent when it only undoes drift.
                    nullable: true
                    properties:
                      canary:
                        description: Whether the machine has yet to soak, because no other had proven the change.
                        type: boolean
                      causes:
                        description: The objects that cause it.
                        items:
                          type: string
                        type: array
                      priorFaults:
                        description: The services that were unhealthy beforehand, and are not held against it.
                        items:
                          type: string
                        type: array
                      signature:
                        description: Equal on the machines of one role that get the same change.
                        type: string
                    required:
                    - signature
                    type: object
                  config:
                    description: The config.
                    properties:
                      cni:
                        description: The CNI preset that it was rendered for.
                        enum:
                        - flannel
                        - cilium
                        - custom
                        - none
                        type: string
                      hash:
                        description: The SHA-256 of the config's meaning.
                        type: string
                      patches:
                        description: The patches that it was rendered from.
                        items:
                          type: string
                        type: array
                      renderedBy:
                        default: ""
                        description: >-
                          The last version of Ichor that rendered it. What another renders differently
                          needs approval.
                        type: string
                      schedulable:
                        description: Whether control planes were schedulable.
                        type: boolean
                      storages:
                        description: The TalosStorages that it was rendered from.
                        items:
                          type: string
                        type: array
                      versionContract:
                        description: The contract that it was rendered for.
                        type: string
                    required:
                    - cni
                    - hash
                    - schedulable
                    - versionContract
                    type: object
                  failed:
                    description: >-
                      Whether the machine has been silent past the health timeout, which stops the
                      rollout.
                    type: boolean
                  onTrial:
                    description: Whether it goes in try mode and is yet to be confirmed.
                    type: boolean
                  sent:
                    description: Whether the call is known to have been made.
                    type: boolean
                  since:
                    description: When Ichor set out to send it or, once it has, when that call ended.
                    format: date-time
                    type: string
                  trialBoot:
                    description: The boot in which it is tried. Finding it in a later one shows the same.
                    nullable: true
                    type: string
                  wasOnDisk:
                    description: >-
                      Whether the machine had it on disk before the trial. If not, finding it there
                      shows that it was confirmed.
                    type: boolean
                required:
                - config
                - since
                type: object
              startingSince:
                description: Since when its kubelet has been seen not to be healthy. It may only be starting.
                format: date-time
                nullable: true
                type: string
              talosVersion:
                description: The Talos release that the machine runs.
                nullable: true
                type: string
              unproven:
                description: >-
                  A change that a config rollout has sent, and has not yet seen the machine
                  healthy on.
                nullable: true
                properties:
                  canary:
                    description: Whether the machine has yet to soak, because no other had proven the change.
                    type: boolean
                  causes:
                    description: The objects that cause it.
                    items:
                      type: string
                    type: array
                  priorFaults:
                    description: The services that were unhealthy beforehand, and are not held against it.
                    items:
                      type: string
                    type: array
                  signature:
                    description: Equal on the machines of one role that get the same change.
                    type: string
                required:
                - signature
                type: object
              verification:
                description: The health check that follows a change.
                nullable: true
                properties:
                  change:
                    description: The change.
                    properties:
                      canary:
                        description: Whether the machine has yet to soak, because no other had proven the change.
                        type: boolean
                      causes:
                        description: The objects that cause it.
                        items:
                          type: string
                        type: array
                      priorFaults:
                        description: The services that were unhealthy beforehand, and are not held against it.
                        items:
                          type: string
                        type: array
                      signature:
                        description: Equal on the machines of one role that get the same change.
                        type: string
                    required:
                    - signature
                    type: object
                  failed:
                    description: Whether the machine was unhealthy past the timeout, which stops the rollout.
                    type: boolean
                  healthySince:
                    description: Since when the machine has been healthy without a break.
                    format: date-time
                    nullable: true
                    type: string
                  leaseBaseline:
                    description: >-
                      The Node lease's renewal time as first seen since then. Comparing with this
                      needs no common clock.
                    format: date-time
                    nullable: true
                    type: string
                  since:
                    description: When it was seen to be live or, later, when the soak ended.
                    format: date-time
                    type: string
                required:
                - change
                - since
                type: object
              versionless:
                description: The same without its versions, which tells an upgrade from drift.
                nullable: true
                properties:
                  hash:
                    description: Its hash without the installer and the versions of Kubernetes's images.
                    type: string
                  installer:
                    description: The hash of the installer's name.
                    nullable: true
                    type: string
                  of:
                    description: The hash of the whole config.
                    type: string
                required:
                - hash
                - of
                type: object
              vipLink:
                description: The link whose subnet holds the cluster's VIP.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: TalosMachine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosconfigpatches.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    categories:
    - ichor
    kind: TalosConfigPatch
    plural: talosconfigpatches
    singular: talosconfigpatch
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.layer
      name: Layer
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A change to the Talos config of some or all machines of a cluster.
        properties:
          spec:
            description: The patch, and the machines that it is for.
            properties:
              allowUnknown:
                description: |-
                  Whether patch or patchFrom may name kinds and fields that Ichor does not know. A misspelling is then found
                  later, when the config is validated.
                type: boolean
              clusterRef:
                description: The cluster that the patch belongs to.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              documents:
                description: >-
                  Talos config documents of any kind. One with kind Config, or with no kind, is
                  the machine and cluster document.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              layer:
                description: Patches apply in the order cluster, role, selector, machine.
                enum:
                - cluster
                - role
                - selector
                - machine
                type: string
              patch:
                description: The text of a talosctl patch, verbatim.
                nullable: true
                type: string
              patchFrom:
                description: Where the text of a talosctl patch is kept.
                nullable: true
                properties:
                  secretKeyRef:
                    description: >-
                      A key of a Secret in the same namespace. Ichor treats every value in it as
                      secret.
                    properties:
                      key:
                        description: The key.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              priority:
                default: 0
                description: >-
                  Within a layer, patches apply by rising priority and then by name, so the
                  highest wins.
                format: int32
                maximum: 1000000.0
                minimum: -1000000.0
                type: integer
              target:
                description: >-
                  The machines that the patch is for. It must fit the layer; layer cluster takes
                  none.
                properties:
                  labelSelector:
                    description: "For layer selector: the machines whose spec.nodeLabels match."
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  machineRef:
                    description: "For layer machine: this TalosMachine."
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  role:
                    description: What a machine does in the cluster.
                    enum:
                    - controlplane
                    - worker
                    nullable: true
                    type: string
                type: object
            required:
            - clusterRef
            - layer
            type: object
            x-kubernetes-validations:
            - message: give exactly one of documents, patch and patchFrom
              rule: "[has(self.documents), has(self.patch), has(self.patchFrom)].exists_one(given, given)"
            - message: layer role needs target.role, and no other layer takes it
              rule: (self.layer == 'role') == (has(self.target) && has(self.target.role))
            - message: layer selector needs target.labelSelector, and no other layer takes it
              rule: >-
                (self.layer == 'selector') == (has(self.target) &&
                has(self.target.labelSelector))
            - message: layer machine needs target.machineRef, and no other layer takes it
              rule: (self.layer == 'machine') == (has(self.target) && has(self.target.machineRef))
            - message: clusterRef cannot change
              rule: self.clusterRef == oldSelf.clusterRef
          status:
            default:
              observedGeneration: 0
            description: How far the patch has come.
            nullable: true
            properties:
              applied:
                default: 0
                description: How many of them run it.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: Ready, and Reconciling or Stalled while they hold.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              targeted:
                default: 0
                description: How many approved machines it is for.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: TalosConfigPatch
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosoperations.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    categories:
    - ichor
    kind: TalosOperation
    plural: talosoperations
    singular: talosoperation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One run of something disruptive on a Talos Linux cluster, with its plan and
          progress.
        properties:
          spec:
            description: What is to be done.
            properties:
              clusterRef:
                description: The cluster.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              grace:
                description: "How long a rotation gives the pods to take up the new keys: 2m for CAs and 90m for keys, unless given."
                maxLength: 32
                nullable: true
                pattern: ^([0-9]+h)?([0-9]+m)?([0-9]+s)?$
                type: string
              machines:
                description: The TalosMachines to reboot, shut down, reset or restart a service on.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: machines cannot change
                  rule: self == oldSelf
              service:
                description: The Talos service to restart, such as kubelet.
                maxLength: 128
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: service cannot change
                  rule: self == oldSelf
              skipGates:
                description: >-
                  The gates that this operation does not wait for. Each leaves an event. Quorum
                  is never among them.
                items:
                  description: Something that an operation waits for unless told not to.
                  enum:
                  - window
                  - healthChecks
                  - hooks
                  - drain
                  - backup
                  - storage
                  type: string
                maxItems: 16
                type: array
              type:
                description: >-
                  What to do. An upgrade and a configRollout bring the machines to what the
                  cluster's objects say.
                enum:
                - upgrade
                - configRollout
                - reboot
                - shutdown
                - serviceRestart
                - clusterShutdown
                - reset
                - destroy
                - rotation
                - defragment
                type: string
            required:
            - clusterRef
            - type
            type: object
            x-kubernetes-validations:
            - message: clusterRef and type cannot change
              rule: self.clusterRef == oldSelf.clusterRef && self.type == oldSelf.type
            - message: >-
                reboot, shutdown, serviceRestart and reset need machines, and no other type
                takes them
              rule: >-
                (self.type in ['reboot', 'shutdown', 'serviceRestart', 'reset']) ==
                has(self.machines)
            - message: only a rotation takes a grace
              rule: self.type == 'rotation' || !has(self.grace)
            - message: only `ichor destroy` takes a cluster apart
              rule: self.type != 'destroy'
            - message: serviceRestart needs a service, and no other type takes one
              rule: (self.type == 'serviceRestart') == has(self.service)
          status:
            default:
              observedGeneration: 0
            description: What an operation will do, and how far it has come.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready once it is complete, and Reconciling or Stalled while they hold.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endedAt:
                description: When it came to be over.
                format: date-time
                nullable: true
                type: string
              lastRetry:
                description: The value of the annotation ichor.dev/retry that was last acted on.
                nullable: true
                type: string
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                default: Pending
                description: Where it stands.
                enum:
                - Pending
                - Running
                - Paused
                - Failed
                - Completed
                - Aborted
                - Superseded
                type: string
              plan:
                description: >-
                  What it will do. This follows the cluster until it is approved, and is fixed
                  from then on.
                nullable: true
                properties:
                  cautions:
                    description: "Why it needs approval even under start: automatic."
                    items:
                      type: string
                    type: array
                  hash:
                    default: ""
                    description: >-
                      Set the annotation ichor.dev/approve to this, on the operation or its cluster,
                      to approve it.
                    type: string
                  hops:
                    description: The releases that an upgrade goes to, in order.
                    items:
                      description: One release on an upgrade's path.
                      properties:
                        of:
                          description: Of what.
                          enum:
                          - Talos
                          - Kubernetes
                          type: string
                        version:
                          description: The release.
                          type: string
                      required:
                      - of
                      - version
                      type: object
                    type: array
                  keys:
                    description: The fingerprint of the bundle that a rotation ends at.
                    nullable: true
                    type: string
                  kubernetesVersion:
                    description: The Kubernetes release that an upgrade ends at.
                    nullable: true
                    type: string
                  legs:
                    default: []
                    description: The passes over those machines, in order.
                    items:
                      description: >-
                        One pass over the machines, as foreseen. The order within it follows etcd's
                        leader and the machines' health.
                      properties:
                        batches:
                          default: []
                          description: The machines of each batch. A long list is cut short, and says so.
                          items:
                            type: string
                          type: array
                        machines:
                          default: 0
                          description: On how many machines.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        reboots:
                          default: 0
                          description: How many of them reboot.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        title:
                          default: ""
                          description: What it does.
                          type: string
                      type: object
                    type: array
                  machines:
                    default: []
                    description: The machines that take part.
                    items:
                      description: A machine that takes part in an operation, as it was when that was planned.
                      properties:
                        config:
                          description: The hash of the config that a rollout gives it.
                          nullable: true
                          type: string
                        installer:
                          description: The installer that an upgrade ends with, unless Talos is as wanted.
                          nullable: true
                          type: string
                        kubernetesVersion:
                          description: >-
                            The oldest Kubernetes component that an upgrade finds on it, unless all are as
                            wanted.
                          nullable: true
                          type: string
                        name:
                          default: ""
                          description: The TalosMachine.
                          type: string
                        reboot:
                          description: Whether that config needs a reboot.
                          type: boolean
                        replaces:
                          description: The hash of what that config replaces.
                          nullable: true
                          type: string
                        talosVersion:
                          description: The Talos release that an upgrade finds it on.
                          nullable: true
                          type: string
                      type: object
                    type: array
                  talosVersion:
                    description: The Talos release that an upgrade ends at.
                    nullable: true
                    type: string
                type: object
              run:
                description: How far it has come. Absent until it is approved.
                nullable: true
                properties:
                  ailingSince:
                    description: Since when etcd has been unhealthy on a machine that waits for its turn.
                    format: date-time
                    nullable: true
                    type: string
                  calls:
                    description: How many calls have been made.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  checkingSince:
                    description: Since when the health checks have been holding up the next batch.
                    format: date-time
                    nullable: true
                    type: string
                  done:
                    description: The machines that have finished the present leg.
                    items:
                      type: string
                    type: array
                  end:
                    description: How a run ended.
                    enum:
                    - Completed
                    - Failed
                    - Aborted
                    nullable: true
                    type: string
                  failures:
                    additionalProperties:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    description: How often each machine has failed before.
                    type: object
                  hasEvacuations:
                    description: Whether Longhorn may have been asked to empty a node.
                    type: boolean
                  hasMarks:
                    description: Whether a Node may bear a cordon, taint or label of this run's.
                    type: boolean
                  hookFailure:
                    description: Why a hook before the first machine failed.
                    nullable: true
                    type: string
                  hookSince:
                    description: Since when the next hook has been running.
                    format: date-time
                    nullable: true
                    type: string
                  id:
                    description: Tells this attempt's calls and Jobs from those of any other.
                    type: string
                  installed:
                    additionalProperties:
                      type: string
                    description: >-
                      By machine, the boot in which its new Talos was written. A second install would
                      overwrite the running one.
                    type: object
                  leg:
                    description: How many legs are finished.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  nodes:
                    description: The machines that are being worked on, or have failed.
                    items:
                      description: One machine's part in a leg.
                      properties:
                        before:
                          description: What the machine was like beforehand.
                          properties:
                            bootID:
                              default: ""
                              description: Its boot id.
                              type: string
                            etcdMember:
                              description: The id of its etcd member, in hexadecimal, once that is to be removed.
                              nullable: true
                              type: string
                            extensions:
                              description: The extensions' services that were running.
                              items:
                                type: string
                              type: array
                            faults:
                              description: The services that were unhealthy, and are not held against the run.
                              items:
                                type: string
                              type: array
                            images:
                              additionalProperties:
                                type: string
                              description: The images that are to be replaced, by component.
                              type: object
                            lease:
                              description: The renewal of its Node's lease that was first seen after it had new keys.
                              format: date-time
                              nullable: true
                              type: string
                            process:
                              description: What tells the process that is to be restarted from its successor.
                              nullable: true
                              type: string
                            ready:
                              default: false
                              description: Whether its Node was ready. One that was not need not be afterwards.
                              type: boolean
                            talosVersion:
                              default: ""
                              description: Its Talos release.
                              type: string
                            wasDown:
                              description: Whether it was down and its turn is a repair, which needs no drain.
                              type: boolean
                          type: object
                        call:
                          description: The latest call.
                          nullable: true
                          properties:
                            accepted:
                              description: Whether the machine said yes. Absent while that is not known.
                              nullable: true
                              type: boolean
                            deed:
                              description: What it asks for.
                              type: string
                            endedAt:
                              description: When it was found to be no longer under way.
                              format: date-time
                              nullable: true
                              type: string
                            error:
                              description: Why it, or the attempt before it, did not go through.
                              nullable: true
                              type: string
                            number:
                              description: Its number in the run.
                              format: uint32
                              minimum: 0.0
                              type: integer
                            repeatsUnanswered:
                              description: >-
                                Whether it repeats an attempt that may have gone through, so that a no does not
                                prove that nothing was done.
                              type: boolean
                          required:
                          - deed
                          - number
                          type: object
                        changes:
                          description: >-
                            How many calls may have changed it. With none, a pause gives it back; with any,
                            a pause sees it through.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        displaced:
                          description: "An earlier call for another deed that still counts: a reset, or one without an answer that may yet take the machine down."
                          nullable: true
                          properties:
                            accepted:
                              description: Whether the machine said yes. Absent while that is not known.
                              nullable: true
                              type: boolean
                            deed:
                              description: What it asks for.
                              type: string
                            endedAt:
                              description: When it was found to be no longer under way.
                              format: date-time
                              nullable: true
                              type: string
                            error:
                              description: Why it, or the attempt before it, did not go through.
                              nullable: true
                              type: string
                            number:
                              description: Its number in the run.
                              format: uint32
                              minimum: 0.0
                              type: integer
                            repeatsUnanswered:
                              description: >-
                                Whether it repeats an attempt that may have gone through, so that a no does not
                                prove that nothing was done.
                              type: boolean
                          required:
                          - deed
                          - number
                          type: object
                        drained:
                          description: Whether its pods and their volumes have left, as far as they must.
                          type: boolean
                        failure:
                          description: Why it failed.
                          nullable: true
                          properties:
                            message:
                              description: The cause, for people.
                              type: string
                            reason:
                              description: One word for programs.
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        message:
                          description: What it is waiting for.
                          type: string
                        name:
                          description: The machine.
                          type: string
                        newcomer:
                          description: >-
                            A member of etcd that has not started, and so may be this machine's or
                            another's.
                          nullable: true
                          properties:
                            id:
                              description: Its id, in hexadecimal.
                              type: string
                            since:
                              description: When it was first seen.
                              format: date-time
                              type: string
                          required:
                          - id
                          - since
                          type: object
                        resumed:
                          description: Whether it ran out of time before, and is being waited for again.
                          type: boolean
                        since:
                          description: Since when.
                          format: date-time
                          type: string
                        step:
                          description: Where it stands.
                          enum:
                          - Starting
                          - Evacuating
                          - Draining
                          - Detaching
                          - LeavingEtcd
                          - Resetting
                          - Forgetting
                          - Leaving
                          - Configuring
                          - Installing
                          - Rebooting
                          - ShuttingDown
                          - Restarting
                          - Syncing
                          - Defragmenting
                          - Waiting
                          - Verifying
                          - Recording
                          - RollingBack
                          type: string
                      required:
                      - before
                      - name
                      - since
                      - step
                      type: object
                    type: array
                  postHooks:
                    description: How many hooks have ended, of those that run after the last.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  preHooks:
                    description: How many hooks have ended, of those that run before the first machine.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pulls:
                    additionalProperties:
                      description: The fetching of a leg's images on one machine.
                      properties:
                        attempts:
                          description: How many attempts have failed.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        call:
                          description: The latest call, until they are there.
                          nullable: true
                          properties:
                            accepted:
                              description: Whether the machine said yes. Absent while that is not known.
                              nullable: true
                              type: boolean
                            deed:
                              description: What it asks for.
                              type: string
                            endedAt:
                              description: When it was found to be no longer under way.
                              format: date-time
                              nullable: true
                              type: string
                            error:
                              description: Why it, or the attempt before it, did not go through.
                              nullable: true
                              type: string
                            number:
                              description: Its number in the run.
                              format: uint32
                              minimum: 0.0
                              type: integer
                            repeatsUnanswered:
                              description: >-
                                Whether it repeats an attempt that may have gone through, so that a no does not
                                prove that nothing was done.
                              type: boolean
                          required:
                          - deed
                          - number
                          type: object
                        done:
                          description: Whether they are there.
                          type: boolean
                        missing:
                          description: Whether the last failed because an image is not published.
                          type: boolean
                        of:
                          default: ""
                          description: A hash of the images and the Node. A change in either calls for a new pull.
                          type: string
                      type: object
                    description: The fetching of the present leg's images, by machine.
                    type: object
                  snapshotAskedAt:
                    description: Since when it has been waiting for a backup, before its first machine.
                    format: date-time
                    nullable: true
                    type: string
                  soaked:
                    description: Whether the present leg's canaries have soaked.
                    type: boolean
                  soakingSince:
                    description: Since when the canaries have been healthy.
                    format: date-time
                    nullable: true
                    type: string
                  startedAt:
                    description: When it first passed its gates.
                    format: date-time
                    nullable: true
                    type: string
                  storageAskedAt:
                    description: >-
                      When the next batch came to the storage gate. What Ceph said before does not
                      count.
                    format: date-time
                    nullable: true
                    type: string
                  storageShutSince:
                    description: Since when that gate has been shut.
                    format: date-time
                    nullable: true
                    type: string
                  storageTimeout:
                    description: What it had been waiting for, when storage took too long.
                    nullable: true
                    type: string
                type: object
              superseded:
                description: Why it can no longer be carried out as approved.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: TalosOperation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosetcdbackups.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    categories:
    - ichor
    kind: TalosEtcdBackup
    plural: talosetcdbackups
    singular: talosetcdbackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastSuccess.startedAt
      name: Last
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Encrypted backups of a Talos Linux cluster's etcd and of its objects, on a
          schedule.
        properties:
          spec:
            description: The backups that are wanted.
            properties:
              clusterRef:
                description: The cluster.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              defragment:
                description: >-
                  Whether each scheduled backup is followed by an operation that defragments
                  etcd, one member at a time.
                type: boolean
              destination:
                description: Where the files go.
                properties:
                  ambientCredentials:
                    description: "Whether to use the operator's own identity: its environment, workload identity or the cloud's metadata service."
                    type: boolean
                  caBundle:
                    description: The PEM certificates of a private CA, which is then the only one trusted.
                    maxLength: 65536
                    nullable: true
                    type: string
                  credentialsRef:
                    description: |-
                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; with GOOGLE_SERVICE_ACCOUNT_KEY; or with
                      AZURE_STORAGE_ACCOUNT_NAME and one of AZURE_STORAGE_ACCOUNT_KEY and AZURE_STORAGE_SAS_TOKEN.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  endpoint:
                    description: The URL of a store other than the cloud's own, such as https://s3.example.com.
                    maxLength: 1024
                    nullable: true
                    pattern: ^https?://
                    type: string
                  pathStyle:
                    description: >-
                      Whether an S3 bucket is named in the path, as it is unless this is false, and
                      not in the host name.
                    nullable: true
                    type: boolean
                  region:
                    description: S3's region. us-east-1 unless given.
                    maxLength: 64
                    nullable: true
                    pattern: ^[-0-9A-Za-z_]+$
                    type: string
                  url:
                    description: >-
                      s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX, or file:///PATH
                      of a volume in the operator's pod.
                    maxLength: 1024
                    pattern: ^(s3|gs|az|file)://
                    type: string
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: give exactly one of credentialsRef and ambientCredentials
                  rule: >-
                    self.url.startsWith('file:') || has(self.credentialsRef) !=
                    (has(self.ambientCredentials) && self.ambientCredentials)
              recipients:
                description: >-
                  Further age public keys that can decrypt the files. The key that follows from
                  the bundle always can.
                items:
                  maxLength: 128
                  pattern: ^age1[0-9a-z]{58}$
                  type: string
                maxItems: 32
                type: array
              retention:
                description: Which files stay. Without it, none is ever deleted.
                properties:
                  daily:
                    description: The same for days.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  hourly:
                    description: The newest of each of the last hours that have one, for this many hours.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  last:
                    description: This many of the newest.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  monthly:
                    description: The same for months.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  weekly:
                    description: The same for weeks, which start on Monday.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              schedule:
                description: >-
                  When, as a cron expression of five fields, such as `0 */6 * * *`. The first
                  backup is taken at once.
                maxLength: 256
                minLength: 9
                type: string
              suspend:
                description: Whether a backup is taken only when a person asks for one.
                type: boolean
              timeZone:
                description: >-
                  The IANA time zone of the schedule, and of the days that retention counts. UTC
                  unless given.
                maxLength: 64
                type: string
            required:
            - clusterRef
            - destination
            - schedule
            type: object
            x-kubernetes-validations:
            - message: clusterRef cannot change
              rule: self.clusterRef == oldSelf.clusterRef
          status:
            default:
              observedGeneration: 0
            description: How the backups have gone.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready and Stale, and Reconciling or Stalled while they hold.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dueAt:
                description: When the next scheduled one is, or was, due.
                format: date-time
                nullable: true
                type: string
              failure:
                description: The last attempt, if it failed.
                nullable: true
                properties:
                  at:
                    description: When.
                    format: date-time
                    type: string
                  count:
                    description: How many have failed in a row.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  message:
                    description: Why.
                    type: string
                required:
                - at
                - count
                - message
                type: object
              lastRequest:
                description: The value of the annotation ichor.dev/backup-now whose backup last ended.
                nullable: true
                type: string
              lastSuccess:
                description: The last one that was stored whole.
                nullable: true
                properties:
                  machine:
                    description: The control plane that it is from.
                    type: string
                  scheduled:
                    description: Whether the schedule called for it.
                    type: boolean
                  size:
                    description: Its size in bytes.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  startedAt:
                    description: When it was begun. It holds all that etcd had by then.
                    format: date-time
                    type: string
                  url:
                    description: Where it is.
                    type: string
                required:
                - machine
                - size
                - startedAt
                - url
                type: object
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              running:
                description: The backup that is being taken.
                nullable: true
                properties:
                  request:
                    description: The value that the annotation ichor.dev/backup-now had then.
                    nullable: true
                    type: string
                  scheduled:
                    description: Whether the schedule called for it.
                    type: boolean
                  startedAt:
                    description: Since when.
                    format: date-time
                    type: string
                required:
                - startedAt
                type: object
            type: object
        required:
        - spec
        title: TalosEtcdBackup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosstorages.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ichor.dev
  names:
    categories:
    - ichor
    kind: TalosStorage
    plural: talosstorages
    singular: talosstorage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.preset
      name: Preset
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What a storage system needs of Talos, and what must hold before a machine is
          disturbed. It installs no storage system.
        properties:
          spec:
            description: The storage that is wanted.
            properties:
              ceph:
                description: For the preset rook-ceph.
                nullable: true
                properties:
                  tolerate:
                    description: >-
                      The health codes, such as RECENT_CRASH, with which HEALTH_WARN counts as
                      healthy. HEALTH_ERR never does.
                    items:
                      maxLength: 64
                      minLength: 1
                      pattern: ^[A-Z0-9_]+$
                      type: string
                    maxItems: 64
                    type: array
                type: object
              clusterRef:
                description: The cluster.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              extensions:
                description: Extensions that they need, besides the preset's.
                items:
                  maxLength: 128
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              kernelModules:
                description: Kernel modules to load, besides the preset's.
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              longhorn:
                description: For the preset longhorn.
                nullable: true
                properties:
                  dataEngine:
                    description: >-
                      With v2, the volumes stay unformatted, and the machines get its kernel modules
                      and huge pages.
                    enum:
                    - v1
                    - v2
                    type: string
                  tolerateSingleReplicas:
                    description: >-
                      Whether a machine may reboot although it holds a volume that is meant to have
                      only that one replica.
                    type: boolean
                type: object
              nodeLabels:
                additionalProperties:
                  type: string
                description: Labels for their Nodes. No selector of Ichor's sees these.
                type: object
              preset:
                description: The storage system.
                enum:
                - longhorn
                - rook-ceph
                - filesystem
                - raw
                type: string
              selector:
                description: The machines whose spec.nodeLabels match. Without it, all.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              sysctls:
                additionalProperties:
                  type: string
                description: Sysctls to set, besides the preset's or in their place.
                type: object
              timeout:
                description: >-
                  How long an operation waits for Longhorn or Ceph before it undoes what it asked
                  of them and pauses. Defaults to 1h.
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                type: string
              volumes:
                description: >-
                  Partitions to make on each of them. Talos lays out each once, and ignores later
                  edits.
                items:
                  description: A partition on each selected machine.
                  properties:
                    diskSelector:
                      description: >-
                        The disk, as a CEL expression of Talos's, such as `disk.transport == "nvme" &&
                        !system_disk`.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    filesystem:
                      description: Its filesystem, if the preset has one. Defaults to xfs.
                      maxLength: 16
                      minLength: 1
                      nullable: true
                      type: string
                    maxSize:
                      description: The most that it takes. Defaults to all that is free.
                      maxLength: 32
                      minLength: 1
                      nullable: true
                      type: string
                    minSize:
                      description: The least room that it needs, such as 100GiB.
                      maxLength: 32
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      description: >-
                        A filesystem is mounted at /var/mnt/NAME, and an unformatted volume is
                        /dev/disk/by-partlabel/r-NAME.
                      maxLength: 34
                      minLength: 1
                      pattern: ^[A-Za-z0-9-]+$
                      type: string
                  required:
                  - diskSelector
                  - name
                  type: object
                maxItems: 32
                type: array
            required:
            - clusterRef
            - preset
            type: object
            x-kubernetes-validations:
            - message: clusterRef cannot change
              rule: self.clusterRef == oldSelf.clusterRef
            - message: preset cannot change
              rule: self.preset == oldSelf.preset
            - message: longhorn goes with the preset longhorn
              rule: "!has(self.longhorn) || self.preset == 'longhorn'"
            - message: ceph goes with the preset rook-ceph
              rule: "!has(self.ceph) || self.preset == 'rook-ceph'"
          status:
            default:
              observedGeneration: 0
            description: How far the machines have come.
            nullable: true
            properties:
              applied:
                default: 0
                description: How many of them run the config that it is part of.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: Ready, and Reconciling or Stalled while they hold.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the object that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: Ready, Reconciling, Stalled, or one of the kind's own."
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              missingExtensions:
                description: The extensions that any of them lacks.
                items:
                  type: string
                type: array
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              targeted:
                default: 0
                description: How many approved machines it is for.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: TalosStorage
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-keep-somewhere-to-run-pods
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ichor.dev
      apiVersions:
      - "*"
      resources:
      - talosclusters
      operations:
      - UPDATE
  validations:
  - expression: >-
      object.spec.controlPlane.schedulable ||
      !oldObject.spec.controlPlane.schedulable || (has(oldObject.status) && has(oldObject.status.workers) &&
      oldObject.status.workers > 0)
    message: controlPlane.schedulable cannot be turned off while the cluster has no workers
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-keep-somewhere-to-run-pods
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-keep-somewhere-to-run-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-operator-edits-no-machine
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ichor.dev
      apiVersions:
      - "*"
      resources:
      - talosmachines
      operations:
      - UPDATE
  validations:
  - expression: "!request.userInfo.username.matches('^system:serviceaccount:[^:]+:ichor$') || object.spec == oldObject.spec && object.metadata.?annotations == oldObject.metadata.?annotations"
    message: the operator never changes a machine's spec or annotations
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-operator-edits-no-machine
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-operator-edits-no-machine
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-protect-objects
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ichor.dev
      apiVersions:
      - "*"
      resources:
      - talosclusters
      - talosmachines
      operations:
      - DELETE
  validations:
  - expression: >-
      (has(oldObject.metadata.annotations) &&
      oldObject.metadata.annotations[?'ichor.dev/allow-delete'].orValue('') == 'true') ||
      has(namespaceObject.metadata.deletionTimestamp)
    message: >-
      Ichor protects this object; to delete it, first annotate it with
      ichor.dev/allow-delete=true. That alone changes no node
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-protect-objects
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-protect-objects
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-protect-definitions
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - "*"
      resources:
      - customresourcedefinitions
      operations:
      - DELETE
  validations:
  - expression: "!oldObject.metadata.name.endsWith('.ichor.dev') || (has(oldObject.metadata.annotations) && oldObject.metadata.annotations[?'ichor.dev/allow-delete'].orValue('') == 'true')"
    message: >-
      deleting this definition deletes all of its objects; to delete it, first
      annotate it with ichor.dev/allow-delete=true
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-protect-definitions
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-protect-definitions
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-protect-bundles
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      resources:
      - secrets
      operations:
      - DELETE
  validations:
  - expression: "!['', '-rotation'].exists(it, oldObject.metadata.name == params.spec.secretsRef.name + it) || (has(oldObject.metadata.annotations) && oldObject.metadata.annotations[?'ichor.dev/allow-delete'].orValue('') == 'true') || has(namespaceObject.metadata.deletionTimestamp)"
    message: >-
      this Secret holds the keys of a TalosCluster; to delete it, first annotate it
      with ichor.dev/allow-delete=true
    reason: Forbidden
  paramKind:
    apiVersion: ichor.dev/v1alpha1
    kind: TalosCluster
  failurePolicy: Ignore
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-protect-bundles
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-protect-bundles
  validationActions:
  - Deny
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-protect-namespaces
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      resources:
      - namespaces
      operations:
      - DELETE
  validations:
  - expression: >-
      oldObject.metadata.name != params.metadata.namespace ||
      (has(oldObject.metadata.annotations) &&
      oldObject.metadata.annotations[?'ichor.dev/allow-delete'].orValue('') == 'true')
    message: >-
      this namespace holds a TalosCluster; to delete it, first annotate it with
      ichor.dev/allow-delete=true
    reason: Forbidden
  paramKind:
    apiVersion: ichor.dev/v1alpha1
    kind: TalosCluster
  failurePolicy: Ignore
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-protect-namespaces
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-protect-namespaces
  validationActions:
  - Deny
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
