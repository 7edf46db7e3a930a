# Generated from the templates of `ichor install`. Do not edit.
# The container image, with its tag or digest. Without one, only Ichor's API is installed.
image: ""
# What the operator serves. Each module brings only the rights that it needs.
modules:
  # TalosCluster and the kinds that belong to it.
  clusters: true
  # tuppr's TalosUpgrade and KubernetesUpgrade.
  upgrades: false
  # Cluster API's TalosConfig and TalosConfigTemplate.
  clusterApi: false
# How many operators run. With 0, the leader keeps two and a disruption budget while two Nodes have room, else one.
replicas: 0
# Existing namespaces, besides Ichor's own, whose clusters and TalosConfigs are served and whose Secrets are read.
watchNamespaces: []
# Whether to watch every namespace. With clusterApi and no watchNamespaces, that is so anyway.
watchAllNamespaces: false
# For clusterApi: serve only the TalosConfigs whose label cluster.x-k8s.io/watch-filter has this value.
watchFilter: ""
# For clusters: label selectors. Each gets operators of its own, and a cluster that none selects is not run.
shardSelectors: []
# For upgrades: further API groups that health checks may read. "*" is every group, and so every Secret.
healthCheckGroups: []
# For upgrades: whether Talos is asked for a talosconfig. Otherwise the Secret ichor-talosconfig must hold one.
talosServiceAccount: true
# The pods' imagePullSecrets.
imagePullSecrets: []
# The pods' nodeSelector.
nodeSelector: {}
# The containers' resources.
resources: {"requests":{"cpu":"10m","memory":"64Mi"}}
# Further variables for the operator, such as ALERTMANAGER_ADDRESS.
env: []
# Volumes for the operator, such as one for backups.
volumes: []
# Where the operator mounts them.
volumeMounts: []
# The web UI.
ui:
  # Whether it is installed. It then needs publicUrl, oidc.issuer and oidc.clientId.
  enabled: false
  # Where browsers reach it.
  publicUrl: ""
  # How people sign in. The client's secret, if it has one, is the key client-secret of the Secret ichor-ui.
  oidc:
    # The OpenID provider, as its tokens spell it.
    issuer: ""
    # The UI's client id there.
    clientId: ""
    # What to ask for besides openid, with commas between.
    scopes: "email,profile"
    # The claim that names a person.
    usernameClaim: "email"
    # The claim that names their groups.
    groupsClaim: "groups"
    # What is put before both kinds of name in RBAC.
    prefix: "oidc:"
