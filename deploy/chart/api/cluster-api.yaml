---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1alpha3: v1alpha3
    cluster.x-k8s.io/v1alpha4: v1alpha3
    cluster.x-k8s.io/v1beta1: v1alpha3
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
    app.kubernetes.io/name: ichor
  name: talosconfigs.bootstrap.cluster.x-k8s.io
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  conversion:
    strategy: None
  group: bootstrap.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: TalosConfig
    plural: talosconfigs
    singular: talosconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.initialization.dataSecretCreated
      name: Initialized
      type: boolean
    - jsonPath: .status.dataSecretName
      name: Bootstrap secret
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: The Talos config that one Machine or MachinePool boots from.
        properties:
          spec:
            description: The machine config that is wanted.
            properties:
              configPatches:
                description: RFC 6902 operations on the legacy document. They go first.
                items:
                  description: One RFC 6902 operation.
                  properties:
                    op:
                      description: add, remove, replace or test.
                      type: string
                    path:
                      description: Such as /machine/install/disk.
                      type: string
                    value:
                      description: Any value.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - op
                  - path
                  type: object
                nullable: true
                type: array
              data:
                description: A whole machine config, for generateType none.
                nullable: true
                type: string
              generateType:
                description: controlplane, init, worker or join for a generated config, or none for the one in data.
                type: string
              hostname:
                description: Where the host name comes from.
                nullable: true
                properties:
                  source:
                    description: MachineName, InfrastructureName, or nothing to leave it to Talos. A MachinePool has neither name.
                    nullable: true
                    type: string
                type: object
              strategicPatches:
                description: The texts of Talos patches, in order.
                items:
                  type: string
                nullable: true
                type: array
              talosVersion:
                description: The Talos release whose config format and defaults are generated, such as v1.12. Without it, v1.13.
                nullable: true
                type: string
            required:
            - generateType
            type: object
          status:
            description: Whether the bootstrap data exists, and why not.
            nullable: true
            properties:
              conditions:
                description: Ready, DataSecretAvailable and ClientConfigAvailable, and Paused while it holds.
                items:
                  description: A condition that both of Cluster API's contracts can read.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The generation of the object that this describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      nullable: true
                      type: string
                    severity:
                      description: Info or Warning, while it does not.
                      nullable: true
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              dataSecretName:
                description: The Secret that holds it.
                nullable: true
                type: string
              failureMessage:
                description: The same, for people.
                nullable: true
                type: string
              failureReason:
                description: Set when the spec, which cannot change, can never give a config.
                nullable: true
                type: string
              initialization:
                description: The same, for its contract v1beta2.
                nullable: true
                properties:
                  dataSecretCreated:
                    description: Whether the bootstrap data exists.
                    nullable: true
                    type: boolean
                type: object
              observedGeneration:
                description: The last generation that was handled without an error.
                format: int64
                type: integer
              poolVersion:
                description: For a MachinePool, its version as last seen. The data is made anew when that changes.
                nullable: true
                type: string
              ready:
                description: Whether the bootstrap data exists, for Cluster API's contract v1beta1.
                type: boolean
              talosConfig:
                description: |-
                  On control planes, an administrator's talosconfig. The control-plane provider reads it for clusters that have
                  an init config.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: TalosConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.initialization.dataSecretCreated
      name: Initialized
      type: boolean
    - jsonPath: .status.dataSecretName
      name: Bootstrap secret
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The Talos config that one Machine or MachinePool boots from.
        properties:
          spec:
            description: The machine config that is wanted.
            properties:
              configPatches:
                description: RFC 6902 operations on the legacy document. They go first.
                items:
                  description: One RFC 6902 operation.
                  properties:
                    op:
                      description: add, remove, replace or test.
                      type: string
                    path:
                      description: Such as /machine/install/disk.
                      type: string
                    value:
                      description: Any value.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - op
                  - path
                  type: object
                nullable: true
                type: array
              data:
                description: A whole machine config, for generateType none.
                nullable: true
                type: string
              generateType:
                description: controlplane, init, worker or join for a generated config, or none for the one in data.
                type: string
              hostname:
                description: Where the host name comes from.
                nullable: true
                properties:
                  source:
                    description: MachineName, InfrastructureName, or nothing to leave it to Talos. A MachinePool has neither name.
                    nullable: true
                    type: string
                type: object
              strategicPatches:
                description: The texts of Talos patches, in order.
                items:
                  type: string
                nullable: true
                type: array
              talosVersion:
                description: The Talos release whose config format and defaults are generated, such as v1.12. Without it, v1.13.
                nullable: true
                type: string
            required:
            - generateType
            type: object
          status:
            description: Whether the bootstrap data exists, and why not.
            nullable: true
            properties:
              conditions:
                description: Ready, DataSecretAvailable and ClientConfigAvailable, and Paused while it holds.
                items:
                  description: A condition that both of Cluster API's contracts can read.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The generation of the object that this describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      nullable: true
                      type: string
                    severity:
                      description: Info or Warning, while it does not.
                      nullable: true
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              dataSecretName:
                description: The Secret that holds it.
                nullable: true
                type: string
              failureMessage:
                description: The same, for people.
                nullable: true
                type: string
              failureReason:
                description: Set when the spec, which cannot change, can never give a config.
                nullable: true
                type: string
              initialization:
                description: The same, for its contract v1beta2.
                nullable: true
                properties:
                  dataSecretCreated:
                    description: Whether the bootstrap data exists.
                    nullable: true
                    type: boolean
                type: object
              observedGeneration:
                description: The last generation that was handled without an error.
                format: int64
                type: integer
              poolVersion:
                description: For a MachinePool, its version as last seen. The data is made anew when that changes.
                nullable: true
                type: string
              ready:
                description: Whether the bootstrap data exists, for Cluster API's contract v1beta1.
                type: boolean
              talosConfig:
                description: |-
                  On control planes, an administrator's talosconfig. The control-plane provider reads it for clusters that have
                  an init config.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: TalosConfig
        type: object
    served: true
    storage: false
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1alpha3: v1alpha3
    cluster.x-k8s.io/v1alpha4: v1alpha3
    cluster.x-k8s.io/v1beta1: v1alpha3
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
    app.kubernetes.io/name: ichor
  name: talosconfigtemplates.bootstrap.cluster.x-k8s.io
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  conversion:
    strategy: None
  group: bootstrap.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: TalosConfigTemplate
    plural: talosconfigtemplates
    singular: talosconfigtemplate
  scope: Namespaced
  versions:
  - name: v1alpha3
    schema:
      openAPIV3Schema:
        description: A TalosConfig for Cluster API to copy for each Machine.
        properties:
          spec:
            description: What the TalosConfigs that Cluster API makes from the template are given.
            properties:
              template:
                description: The TalosConfig.
                properties:
                  spec:
                    description: Its spec.
                    nullable: true
                    properties:
                      configPatches:
                        description: RFC 6902 operations on the legacy document. They go first.
                        items:
                          description: One RFC 6902 operation.
                          properties:
                            op:
                              description: add, remove, replace or test.
                              type: string
                            path:
                              description: Such as /machine/install/disk.
                              type: string
                            value:
                              description: Any value.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - op
                          - path
                          type: object
                        nullable: true
                        type: array
                      data:
                        description: A whole machine config, for generateType none.
                        nullable: true
                        type: string
                      generateType:
                        description: controlplane, init, worker or join for a generated config, or none for the one in data.
                        type: string
                      hostname:
                        description: Where the host name comes from.
                        nullable: true
                        properties:
                          source:
                            description: MachineName, InfrastructureName, or nothing to leave it to Talos. A MachinePool has neither name.
                            nullable: true
                            type: string
                        type: object
                      strategicPatches:
                        description: The texts of Talos patches, in order.
                        items:
                          type: string
                        nullable: true
                        type: array
                      talosVersion:
                        description: The Talos release whose config format and defaults are generated, such as v1.12. Without it, v1.13.
                        nullable: true
                        type: string
                    required:
                    - generateType
                    type: object
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: TalosConfigTemplate
        type: object
    served: true
    storage: true
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A TalosConfig for Cluster API to copy for each Machine.
        properties:
          spec:
            description: What the TalosConfigs that Cluster API makes from the template are given.
            properties:
              template:
                description: The TalosConfig.
                properties:
                  spec:
                    description: Its spec.
                    nullable: true
                    properties:
                      configPatches:
                        description: RFC 6902 operations on the legacy document. They go first.
                        items:
                          description: One RFC 6902 operation.
                          properties:
                            op:
                              description: add, remove, replace or test.
                              type: string
                            path:
                              description: Such as /machine/install/disk.
                              type: string
                            value:
                              description: Any value.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - op
                          - path
                          type: object
                        nullable: true
                        type: array
                      data:
                        description: A whole machine config, for generateType none.
                        nullable: true
                        type: string
                      generateType:
                        description: controlplane, init, worker or join for a generated config, or none for the one in data.
                        type: string
                      hostname:
                        description: Where the host name comes from.
                        nullable: true
                        properties:
                          source:
                            description: MachineName, InfrastructureName, or nothing to leave it to Talos. A MachinePool has neither name.
                            nullable: true
                            type: string
                        type: object
                      strategicPatches:
                        description: The texts of Talos patches, in order.
                        items:
                          type: string
                        nullable: true
                        type: array
                      talosVersion:
                        description: The Talos release whose config format and defaults are generated, such as v1.12. Without it, v1.13.
                        nullable: true
                        type: string
                    required:
                    - generateType
                    type: object
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: TalosConfigTemplate
        type: object
    served: true
    storage: false
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-cluster-api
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
      - bootstrap.cluster.x-k8s.io
      apiVersions:
      - "*"
      resources:
      - talosconfigs
      - talosconfigtemplates
      operations:
      - CREATE
      - UPDATE
  variables:
  - name: spec
    expression: "dyn((object.kind == 'TalosConfig' ? object.?spec : object.?spec.?template.?spec).orValue({}))"
  - name: old
    expression: "dyn((oldObject.kind == 'TalosConfig' ? oldObject.?spec : oldObject.?spec.?template.?spec).orValue({}))"
  - name: isSame
    expression: oldObject != null && [dyn(variables.spec.?generateType.orValue('')), dyn(variables.spec.?data.orValue('')), dyn(variables.spec.?talosVersion.orValue('')), dyn(variables.spec.?hostname.?source.orValue('')), dyn(variables.spec.?configPatches.orValue([])), dyn(variables.spec.?strategicPatches.orValue([]))] == [dyn(variables.old.?generateType.orValue('')), dyn(variables.old.?data.orValue('')), dyn(variables.old.?talosVersion.orValue('')), dyn(variables.old.?hostname.?source.orValue('')), dyn(variables.old.?configPatches.orValue([])), dyn(variables.old.?strategicPatches.orValue([]))]
  validations:
  - expression: oldObject == null || variables.isSame || (request.?dryRun.orValue(false) && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.?annotations.orValue({}))
    message: spec cannot change; create another object and refer to that
  - expression: variables.isSame || variables.spec.?hostname.?source.orValue('') in ['', 'MachineName', 'InfrastructureName']
    message: hostname.source must be MachineName, InfrastructureName or empty
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-cluster-api
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-cluster-api
  validationActions:
  - Deny
