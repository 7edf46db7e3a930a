apiVersion: ichor.dev/v1alpha1
kind: TalosEtcdBackup
metadata:
  name: offsite
spec:
  clusterRef: {name: home}
  schedule: "0 */6 * * *"
  destination:
    url: s3://backups/home
    endpoint: https://s3.example.com
    credentialsRef: {name: backup-store}
  retention: {last: 4, daily: 7, weekly: 4}
