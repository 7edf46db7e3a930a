# Raises the inotify limit on every worker of the cluster "demo". SysctlConfig needs Talos 1.14.
apiVersion: ichor.dev/v1alpha1
kind: TalosConfigPatch
metadata:
  name: inotify
  namespace: ichor-system
spec:
  clusterRef:
    name: demo
  layer: role
  target:
    role: worker
  documents:
    - apiVersion: v1alpha1
      kind: SysctlConfig
      params:
        fs.inotify.max_user_watches: "1048576"
