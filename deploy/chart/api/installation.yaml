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
