apiVersion: ichor.dev/v1alpha1
kind: TalosStorage
metadata:
  name: local
spec:
  clusterRef: {name: home}
  preset: filesystem
  selector:
    matchLabels: {storage: local}
  volumes:
    - {name: data, diskSelector: "!system_disk", minSize: 10GiB}
