apiVersion: ichor.dev/v1alpha1
kind: TalosConfigPatch
metadata:
  name: swappiness
spec:
  clusterRef: {name: home}
  layer: role
  target: {role: worker}
  documents:
    - apiVersion: v1alpha1
      kind: SysctlConfig
      params: {vm.swappiness: "10"}
