apiVersion: v1
kind: Namespace
metadata:
  name: ichor-system
  labels:
    app.kubernetes.io/name: ichor
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosclusters.ichor.dev
  labels:
    app.kubernetes.io/name: ichor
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
                  preset:
                    default: flannel
                    description: >-
                      With flannel, Talos installs it. With cilium, custom or none, Talos installs no
                      CNI and you install yours.
                    enum:
                    - flannel
                    - cilium
                    - custom
                    - none
                    type: string
                type: object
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
              kubernetesVersion:
                description: The Kubernetes release, such as v1.36.3.
                maxLength: 64
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                type: string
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
              talosVersion:
                description: The Talos release that machines install, such as v1.14.3.
                maxLength: 64
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$
                type: string
              upgradeStrategy:
                description: How changes spread over the machines.
                properties:
                  healthTimeout:
                    description: >-
                      How long a machine may be unhealthy after a change before the change counts as
                      failed. Defaults to 2m.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                    type: string
                  soak:
                    description: >-
                      How long the first machine to get a change must stay healthy before others get
                      it. Defaults to 30s.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$
                    type: string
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
                      description: "The aspect: Ready, Reconciling or Stalled, and on machines Reachable, Drifted or RebootRequired."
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
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              plan:
                description: >-
                  The hash of all changes that await approval. Set the annotation
                  ichor.dev/approve to it to approve them all.
                nullable: true
                type: string
              readyMachines:
                default: 0
                description: How many machines are ready.
                format: uint32
                minimum: 0.0
                type: integer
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
              endpoint:
                description: >-
                  The machine's own address or DNS name, with a port if the Talos API is not on
                  50000. Never the cluster's VIP.
                maxLength: 260
                minLength: 1
                pattern: ^[\]\[0-9A-Za-z.:-]+$
                type: string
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
                      The installer's repository, without a tag: the tag follows the cluster's talosVersion. Defaults to Talos's own
                      installer, which has no extensions.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    pattern: ^([^/@\s]+/)*[^/@:\s]+$
                    type: string
                  wipe:
                    description: Whether the installer zeroes the disk first.
                    type: boolean
                type: object
              network:
                description: The machine's links.
                properties:
                  vipLink:
                    description: |-
                      The link on which a control plane announces the cluster's VIP. Defaults to the one whose subnet holds it, which
                      only the machine can tell, so rendering from files needs this.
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
                  schedulable:
                    description: Whether control planes were schedulable.
                    type: boolean
                  versionContract:
                    description: The contract that it was rendered for.
                    type: string
                required:
                - cni
                - hash
                - schedulable
                - versionContract
                type: object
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
                      description: "The aspect: Ready, Reconciling or Stalled, and on machines Reachable, Drifted or RebootRequired."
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
                      schedulable:
                        description: Whether control planes were schedulable.
                        type: boolean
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
                      schedulable:
                        description: Whether control planes were schedulable.
                        type: boolean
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
                required:
                - config
                - since
                type: object
              talosVersion:
                description: The Talos release that the machine runs.
                nullable: true
                type: string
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
                      description: "The aspect: Ready, Reconciling or Stalled, and on machines Reachable, Drifted or RebootRequired."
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-keep-somewhere-to-run-pods
  labels:
    app.kubernetes.io/name: ichor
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
spec:
  policyName: ichor-keep-somewhere-to-run-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-protect-objects
  labels:
    app.kubernetes.io/name: ichor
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
      ichor.dev/allow-delete=true. Deleting it changes no node
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-protect-objects
  labels:
    app.kubernetes.io/name: ichor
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
  - expression: >-
      oldObject.metadata.name != params.spec.secretsRef.name ||
      (has(oldObject.metadata.annotations) &&
      oldObject.metadata.annotations[?'ichor.dev/allow-delete'].orValue('') == 'true') || has(namespaceObject.metadata.deletionTimestamp)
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
spec:
  policyName: ichor-protect-namespaces
  validationActions:
  - Deny
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
