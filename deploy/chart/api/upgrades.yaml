---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: talosupgrades.tuppr.home-operations.com
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: tuppr.home-operations.com
  names:
    kind: TalosUpgrade
    plural: talosupgrades
    singular: talosupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Progressing')].reason
      name: Reason
      type: string
    - jsonPath: .status.currentNode
      name: Current Node
      type: string
    - jsonPath: .status.completedCount
      name: Completed
      priority: 1
      type: integer
    - jsonPath: .status.failedCount
      name: Failed
      priority: 1
      type: integer
    - jsonPath: .status.completedAt
      name: Completed At
      priority: 1
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps nodes of this cluster at one release of Talos Linux.
        properties:
          spec:
            description: Which nodes are to run which Talos, and how they get there.
            properties:
              drain:
                description: How pods leave a node. Without it they leave too, unless policy.nodrain is set.
                nullable: true
                properties:
                  deleteLocalData:
                    description: If false, a pod with an emptyDir volume blocks the drain.
                    nullable: true
                    type: boolean
                  disableEviction:
                    description: Whether pods are deleted, so that no disruption budget protects them.
                    nullable: true
                    type: boolean
                  enabled:
                    description: Whether this block counts. It does unless this is false.
                    nullable: true
                    type: boolean
                  force:
                    description: If false, a pod without a controller blocks the drain.
                    nullable: true
                    type: boolean
                  ignoreDaemonSets:
                    description: If false, a DaemonSet's pod blocks the drain.
                    nullable: true
                    type: boolean
                  skipWaitForDeleteTimeout:
                    description: For how many seconds past its deletion time a pod is waited for. Without it, or with 0, until it is gone.
                    format: int64
                    nullable: true
                    type: integer
                type: object
              healthChecks:
                description: What must hold before each batch or, where there are pre-hooks, before those.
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
                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                          items:
                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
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
                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                    name:
                      description: The one object, which must exist. Without this or labelSelector, every object of the kind, if there is any.
                      nullable: true
                      type: string
                    namespace:
                      description: Their namespace. Without it, all.
                      nullable: true
                      type: string
                    timeout:
                      description: How long it may fail before a warning event says so. It never fails the run. Defaults to 10m.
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
                type: array
              hooks:
                description: Jobs that run in the operator's namespace, before and after the nodes.
                properties:
                  post:
                    description: After the last machine, and after a failure or an abort. One that fails is only reported.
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
              maintenance:
                description: When a batch may start.
                properties:
                  windows:
                    description: A batch starts while any of them is open. Without any, always.
                    items:
                      description: A recurring time in which disruptive work may start.
                      properties:
                        duration:
                          description: How long it stays open, up to 168h.
                          pattern: ^([0-9]+[smh])+$
                          type: string
                        start:
                          description: When it opens, as five cron fields. The day of the month and the day of the week must both match.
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
                    minItems: 1
                    type: array
                type: object
              nodeSelector:
                description: The Nodes to upgrade. Without it, all.
                nullable: true
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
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
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              parallelism:
                default: 1
                description: How many workers go at once. Control planes always go singly.
                format: int32
                minimum: 1.0
                type: integer
              policy:
                description: How each node is upgraded.
                properties:
                  debug:
                    default: true
                    description: Whether the operator logs each wait, call and edit of this object.
                    type: boolean
                  drainTimeout:
                    description: How long a drain may take before the run fails. Without it, a blocked drain waits for ever.
                    nullable: true
                    pattern: ^([0-9]+[smh])+$
                    type: string
                  force:
                    default: false
                    description: Whether etcd goes unchecked, by Talos and by Ichor. Control planes still go singly.
                    type: boolean
                  nodrain:
                    default: false
                    description: Whether pods stay, unless drain or waitForVolumeDetach is on. Talos before 1.13 evicts them even so.
                    type: boolean
                  placement:
                    default: hard
                    description: With hard, the operator leaves a node before that goes down, if it has somewhere to go.
                    enum:
                    - hard
                    - soft
                    type: string
                  priorityClassName:
                    default: system-node-critical
                    description: Has no effect, since no Job runs the upgrade.
                    type: string
                  rebootMode:
                    default: default
                    description: With powercycle, nodes reboot through their firmware and not by kexec.
                    enum:
                    - default
                    - powercycle
                    type: string
                  stage:
                    default: false
                    description: Whether Talos installs during the next boot. Talos from 1.13 cannot, and an event says so.
                    type: boolean
                  timeout:
                    default: 30m
                    description: How long each step on a node may take, the drain aside.
                    pattern: ^([0-9]+[smh])+$
                    type: string
                  waitForVolumeDetach:
                    default: false
                    description: Whether a node is drained, and its volumes are waited for, before it goes down.
                    type: boolean
                type: object
              silences:
                description: The alerts to silence while the run is in flight.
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
                maxItems: 8
                minItems: 1
                type: array
              talos:
                description: The release. Admission requires it.
                properties:
                  prePull:
                    default: true
                    description: Whether all nodes fetch the installer before the first is disturbed.
                    type: boolean
                  version:
                    description: The release, which is also the installer's tag.
                    pattern: ^v[0-9]+\.[0-9]+\.[0-9]+(-[a-zA-Z0-9\-\.]+)?$
                    type: string
                required:
                - version
                type: object
              talosctl:
                description: Has no effect, since Ichor calls the Talos API itself.
                nullable: true
                properties:
                  image:
                    description: Has no effect.
                    nullable: true
                    properties:
                      pullPolicy:
                        default: IfNotPresent
                        description: Has no effect.
                        enum:
                        - Always
                        - Never
                        - IfNotPresent
                        type: string
                      repository:
                        default: ghcr.io/siderolabs/talosctl
                        description: Has no effect.
                        type: string
                      tag:
                        description: Has no effect.
                        nullable: true
                        type: string
                    type: object
                type: object
            type: object
          status:
            description: How far the upgrade has come.
            nullable: true
            properties:
              alertSilenceIDs:
                description: Alertmanager's ids, in the order of spec.silences.
                items:
                  type: string
                type: array
              alertSilencesSince:
                description: Since when the silences have been held.
                format: date-time
                nullable: true
                type: string
              completedAt:
                description: When it completed or failed.
                format: date-time
                nullable: true
                type: string
              completedCount:
                description: How many those are.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              completedNodes:
                description: The nodes that are done, or had nothing to do.
                items:
                  type: string
                type: array
              completionCycles:
                description: How often it was reopened after it had completed.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                description: Progressing while nodes or hooks are being worked on, and Ready unless it has failed.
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
              currentNode:
                description: Its first member.
                nullable: true
                type: string
              currentNodes:
                description: The batch.
                items:
                  type: string
                type: array
              currentTargets:
                additionalProperties:
                  description: What a node is being given.
                  properties:
                    image:
                      description: The installer.
                      type: string
                    since:
                      description: When its turn came.
                      format: date-time
                      type: string
                    version:
                      description: The release.
                      type: string
                  required:
                  - image
                  - since
                  - version
                  type: object
                description: What each of the batch is being given. An edit does not change that in mid-upgrade.
                type: object
              failedAttempts:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: How often each node has failed since the spec last changed.
                type: object
              failedCount:
                description: How many those are.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              failedNodes:
                description: The nodes that failed.
                items:
                  description: A node whose upgrade failed.
                  properties:
                    jobName:
                      description: The name of the run. No Job has it.
                      nullable: true
                      type: string
                    lastError:
                      description: Why it failed.
                      type: string
                    nodeName:
                      description: The Node.
                      type: string
                    retries:
                      description: How many attempts have failed, this one included.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - nodeName
                  type: object
                type: array
              hasTurn:
                description: Whether the run has started and all others wait for it.
                type: boolean
              history:
                description: The last ten runs that had something to do, newest first.
                items:
                  description: A run that has ended.
                  properties:
                    completedAt:
                      description: When it ended.
                      format: date-time
                      type: string
                    completedNodes:
                      description: "For Talos: the nodes that were done."
                      items:
                        type: string
                      type: array
                    failedNodes:
                      description: "For Talos: the nodes that failed."
                      items:
                        type: string
                      type: array
                    fromVersion:
                      description: "For Kubernetes: the release that it started from."
                      nullable: true
                      type: string
                    lastError:
                      description: Why it failed.
                      nullable: true
                      type: string
                    phase:
                      description: How it ended.
                      enum:
                      - MaintenanceWindow
                      - HealthChecking
                      - PreHook
                      - Draining
                      - Upgrading
                      - Rebooting
                      - PostHook
                      - Completed
                      - Failed
                      - Pending
                      type: string
                    retries:
                      description: "For Kubernetes: which attempt it was."
                      format: uint32
                      minimum: 0.0
                      type: integer
                    startedAt:
                      description: When it started.
                      format: date-time
                      type: string
                    toVersion:
                      description: The release that it was to reach.
                      type: string
                  required:
                  - completedAt
                  - phase
                  - startedAt
                  - toVersion
                  type: object
                type: array
              lastUpdated:
                description: When this status last changed.
                format: date-time
                nullable: true
                type: string
              message:
                description: What it is doing or waiting for.
                type: string
              nextMaintenanceWindow:
                description: When the window that it waits for opens.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: Where an upgrade stands.
                enum:
                - MaintenanceWindow
                - HealthChecking
                - PreHook
                - Draining
                - Upgrading
                - Rebooting
                - PostHook
                - Completed
                - Failed
                - Pending
                nullable: true
                type: string
              postHookIndex:
                description: The next post-hook to run.
                format: uint32
                minimum: 0.0
                type: integer
              preHookFailed:
                description: Whether a pre-hook failed.
                type: boolean
              preHookIndex:
                description: The next pre-hook to run.
                format: uint32
                minimum: 0.0
                type: integer
              prePullFailure:
                description: Why a node has not.
                nullable: true
                properties:
                  attempts:
                    default: 0
                    description: How many attempts have failed in a row.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  lastError:
                    default: ""
                    description: What the last one said.
                    type: string
                type: object
              prePulledNodes:
                description: The nodes that have fetched their installer.
                items:
                  description: A node that has fetched its installer.
                  properties:
                    image:
                      description: The installer.
                      type: string
                    nodeName:
                      description: The Node.
                      type: string
                    nodeUID:
                      description: Its uid.
                      type: string
                  required:
                  - nodeName
                  type: object
                type: array
              queuedAt:
                description: When the run joined the queue.
                format: date-time
                nullable: true
                type: string
              rebootingNodes:
                description: The nodes that are on their way back.
                items:
                  description: A node that is on its way back.
                  properties:
                    deadline:
                      description: When it counts as failed, unless it has come a step further.
                      format: date-time
                      type: string
                    nodeName:
                      description: The Node.
                      type: string
                  required:
                  - deadline
                  - nodeName
                  type: object
                type: array
              reopenedFor:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: How often each Node, by uid, was the reason for that.
                type: object
              run:
                description: What the run resumes from.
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
                    description: By machine, the boot in which its new Talos was written. A second install would overwrite the running one.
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
                              description: Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
                              type: boolean
                          required:
                          - deed
                          - number
                          type: object
                        changes:
                          description: How many calls may have changed it. With none, a pause gives it back; with any, a pause sees it through.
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
                              description: Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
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
                          description: A member of etcd that has not started, and so may be this machine's or another's.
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
                              description: Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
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
                    description: When the next batch came to the storage gate. What Ceph said before does not count.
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
              startedAt:
                description: When the run first passed its gates.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: TalosUpgrade
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubernetesupgrades.tuppr.home-operations.com
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: tuppr.home-operations.com
  names:
    kind: KubernetesUpgrade
    plural: kubernetesupgrades
    singular: kubernetesupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Progressing')].reason
      name: Reason
      type: string
    - jsonPath: .status.currentVersion
      name: Current
      type: string
    - jsonPath: .status.targetVersion
      name: Target
      type: string
    - jsonPath: .status.controllerNode
      name: Controller Node
      priority: 1
      type: string
    - jsonPath: .status.retries
      name: Retries
      priority: 1
      type: integer
    - jsonPath: .status.completedAt
      name: Completed
      priority: 1
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps this cluster at one release of Kubernetes. Only the oldest object of this kind is acted on.
        properties:
          spec:
            description: Which Kubernetes the cluster is to run.
            properties:
              healthChecks:
                description: What must hold before the upgrade starts.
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
                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                          items:
                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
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
                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                    name:
                      description: The one object, which must exist. Without this or labelSelector, every object of the kind, if there is any.
                      nullable: true
                      type: string
                    namespace:
                      description: Their namespace. Without it, all.
                      nullable: true
                      type: string
                    timeout:
                      description: How long it may fail before a warning event says so. It never fails the run. Defaults to 10m.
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
                type: array
              kubernetes:
                description: The release.
                properties:
                  endpoint:
                    description: Has no effect, and is never dialled.
                    nullable: true
                    pattern: ^https://[^/\s]+
                    type: string
                  hostAliases:
                    description: Have no effect, since no Job runs the upgrade.
                    items:
                      description: Has no effect.
                      properties:
                        hostnames:
                          description: Have no effect.
                          items:
                            type: string
                          type: array
                        ip:
                          description: Has no effect.
                          type: string
                      required:
                      - ip
                      type: object
                    type: array
                  imageRepository:
                    description: What goes before each component's name in its image. Without it, each keeps its repository.
                    nullable: true
                    type: string
                  version:
                    description: The release.
                    pattern: ^v[0-9]+\.[0-9]+\.[0-9]+(-[a-zA-Z0-9\-\.]+)?$
                    type: string
                required:
                - version
                type: object
              maintenance:
                description: When a step may start.
                properties:
                  windows:
                    description: A batch starts while any of them is open. Without any, always.
                    items:
                      description: A recurring time in which disruptive work may start.
                      properties:
                        duration:
                          description: How long it stays open, up to 168h.
                          pattern: ^([0-9]+[smh])+$
                          type: string
                        start:
                          description: When it opens, as five cron fields. The day of the month and the day of the week must both match.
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
                    minItems: 1
                    type: array
                type: object
              talosctl:
                description: Has no effect, since Ichor calls the Talos API itself.
                nullable: true
                properties:
                  image:
                    description: Has no effect.
                    nullable: true
                    properties:
                      pullPolicy:
                        default: IfNotPresent
                        description: Has no effect.
                        enum:
                        - Always
                        - Never
                        - IfNotPresent
                        type: string
                      repository:
                        default: ghcr.io/siderolabs/talosctl
                        description: Has no effect.
                        type: string
                      tag:
                        description: Has no effect.
                        nullable: true
                        type: string
                    type: object
                type: object
            required:
            - kubernetes
            type: object
          status:
            description: How far the upgrade has come.
            nullable: true
            properties:
              completedAt:
                description: When it completed or failed.
                format: date-time
                nullable: true
                type: string
              completionCycles:
                description: How often it was reopened after it had completed.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                description: Progressing while nodes or hooks are being worked on, and Ready unless it has failed.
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
              controllerNode:
                description: The control plane whose manifests the run applies.
                nullable: true
                type: string
              currentVersion:
                description: The oldest release that an API server runs.
                nullable: true
                type: string
              fromVersion:
                description: What that was when the run started.
                nullable: true
                type: string
              hasTurn:
                description: Whether the run has started and all others wait for it.
                type: boolean
              history:
                description: The last ten runs that had something to do, newest first.
                items:
                  description: A run that has ended.
                  properties:
                    completedAt:
                      description: When it ended.
                      format: date-time
                      type: string
                    completedNodes:
                      description: "For Talos: the nodes that were done."
                      items:
                        type: string
                      type: array
                    failedNodes:
                      description: "For Talos: the nodes that failed."
                      items:
                        type: string
                      type: array
                    fromVersion:
                      description: "For Kubernetes: the release that it started from."
                      nullable: true
                      type: string
                    lastError:
                      description: Why it failed.
                      nullable: true
                      type: string
                    phase:
                      description: How it ended.
                      enum:
                      - MaintenanceWindow
                      - HealthChecking
                      - PreHook
                      - Draining
                      - Upgrading
                      - Rebooting
                      - PostHook
                      - Completed
                      - Failed
                      - Pending
                      type: string
                    retries:
                      description: "For Kubernetes: which attempt it was."
                      format: uint32
                      minimum: 0.0
                      type: integer
                    startedAt:
                      description: When it started.
                      format: date-time
                      type: string
                    toVersion:
                      description: The release that it was to reach.
                      type: string
                  required:
                  - completedAt
                  - phase
                  - startedAt
                  - toVersion
                  type: object
                type: array
              jobName:
                description: The name of the run. No Job has it.
                nullable: true
                type: string
              lastError:
                description: Why it failed.
                nullable: true
                type: string
              lastUpdated:
                description: When this status last changed.
                format: date-time
                nullable: true
                type: string
              message:
                description: What it is doing or waiting for.
                type: string
              nextMaintenanceWindow:
                description: When the window that it waits for opens.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: Where an upgrade stands.
                enum:
                - MaintenanceWindow
                - HealthChecking
                - PreHook
                - Draining
                - Upgrading
                - Rebooting
                - PostHook
                - Completed
                - Failed
                - Pending
                nullable: true
                type: string
              queuedAt:
                description: When the run joined the queue.
                format: date-time
                nullable: true
                type: string
              reopenedFor:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: How often each Node, by uid, was the reason for that.
                type: object
              retries:
                description: How many runs have started since the spec last changed.
                format: uint32
                minimum: 0.0
                type: integer
              run:
                description: What the run resumes from.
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
                    description: By machine, the boot in which its new Talos was written. A second install would overwrite the running one.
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
                              description: Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
                              type: boolean
                          required:
                          - deed
                          - number
                          type: object
                        changes:
                          description: How many calls may have changed it. With none, a pause gives it back; with any, a pause sees it through.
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
                              description: Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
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
                          description: A member of etcd that has not started, and so may be this machine's or another's.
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
                              description: Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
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
                    description: When the next batch came to the storage gate. What Ceph said before does not count.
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
              startedAt:
                description: When the run first passed its gates.
                format: date-time
                nullable: true
                type: string
              targetVersion:
                description: The release that is asked for.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: KubernetesUpgrade
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ichor-tuppr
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
      - tuppr.home-operations.com
      apiVersions:
      - "*"
      resources:
      - talosupgrades
      - kubernetesupgrades
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: new-spec
    expression: oldObject == null || object.spec != oldObject.spec
  variables:
  - name: checks
    expression: object.spec.?healthChecks.orValue([])
  - name: selectors
    expression: "variables.checks.filter(check, has(check.labelSelector)).map(check, check.labelSelector) + (has(object.spec.nodeSelector) ? [object.spec.nodeSelector] : [])"
  validations:
  - expression: object.kind != 'TalosUpgrade' || has(object.spec.talos)
    message: spec.talos.version is required
  - expression: variables.checks.all(check, !has(check.timeout) || duration(check.timeout) > duration('0s'))
    message: a health check's timeout must be above zero
  - expression: "variables.selectors.all(selector, selector.?matchExpressions.orValue([]).all(term, term.operator in (size(term.?values.orValue([])) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist'])))"
    message: a selector's operator must be In or NotIn with values, or Exists or DoesNotExist without
  - expression: object.spec.?maintenance.?windows.orValue([]).all(window, duration(window.duration) > duration('0s') && duration(window.duration) <= duration('168h'))
    message: a window's duration must be above zero and at most 168h
  - expression: "[object.spec.?hooks.?pre.orValue([]), object.spec.?hooks.?post.orValue([])].all(hooks, hooks.all(hook, hooks.exists_one(other, other.name == hook.name)))"
    message: two hooks of one list have the same name
  - expression: object.spec.?talosctl.?image.?tag.orValue('') == '' || object.spec.talosctl.image.repository != ''
    message: talosctl.image.tag needs a repository
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ichor-tuppr
  labels:
    app.kubernetes.io/name: ichor
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: ichor-tuppr
  validationActions:
  - Deny
