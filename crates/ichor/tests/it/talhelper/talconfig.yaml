---
# The tests set VERSION, so that one project covers old and new contracts. $UNSET is harmless in a comment.
clusterName: home
talosVersion: ${VERSION}
kubernetesVersion: v1.33.4
endpoint: https://${VIP}:6443
domain: ${DOMAIN:-home.local}
allowSchedulingOnMasters: true
additionalApiServerCertSans: &sans
  - k8s.example.com
additionalMachineCertSans: *sans
clusterPodNets: [10.42.0.0/16]
clusterSvcNets: [10.43.0.0/16]
cniConfig:
  name: none
inlineManifests:
  - name: namespace
    contents: "@./namespace.yaml"
patches:
  - "@./patches/tuning.yaml"
  - "@./patches/blank.yaml"
  - "@./patches/proxy.sops.yaml"
controlPlane:
  certSANs: [role.example.com]
  nodeLabels: {tier: control, release: 1.10}
  schematic:
    customization:
      systemExtensions:
        officialExtensions: [siderolabs/tailscale]
      extraKernelArgs: [net.ifnames=0]
  patches:
    - |-
      cluster:
        apiServer:
          admissionControl:
            - name: PodSecurity
              $$patch: delete
      machine:
        sysctls: {vm.swappiness: "1", fs.aio-max-nr: "1"}
  ingressFirewall:
    defaultAction: block
    rules:
      - name: apid
        portSelector: {ports: [50000, 2379-2380], protocol: tcp}
        ingress: [{subnet: 192.0.2.0/24}]
worker:
  nameservers: [192.0.2.53]
  patches: ["machine: {sysctls: {role.only: '1'}}"]
  extensionServices:
    - name: tailscale
      environment: ["TS_AUTHKEY=${TS_KEY}"]
nodes:
  - hostname: cp-1
    ipAddress: 192.0.2.11, 198.51.100.11
    controlPlane: true
    installDisk: /dev/nvme0n1
    certSANs: [node.example.com]
    patches:
      - |-
        machine:
          sysctls: {vm.swappiness: "2", fs.aio-max-nr: "2"}
    networkInterfaces:
      - deviceSelector: {hardwareAddr: "00:00:5e:00:53:01", physical: true}
        addresses: [192.0.2.11/24, 198.51.100.11]
        routes:
          - {network: 0.0.0.0/0, gateway: 192.0.2.1}
          - {network: 203.0.113.0/24, gateway: 192.0.2.2, metric: 50}
        vip: {ip: "${VIP}"}
        vlans:
          - {vlanId: 20, dhcp: true, dhcpOptions: {routeMetric: 4096, ipv6: true}, mtu: 1400}
  - hostname: w-1
    ipAddress: 192.0.2.21
    installDiskSelector: {size: "<= 1TB", model: "WDC*"}
    machineSpec: {secureboot: true}
    disableSearchDomain: true
    nodeTaints: {storage: "true:NoSchedule"}
    nodeAnnotations: {rack: a}
    kernelModules: [{name: nbd, parameters: [nbds_max=4]}]
    machineFiles:
      - {path: /var/etc/a.conf, op: create, permissions: 0o644, content: "@./a.conf", skipEnvsubst: true}
    volumes:
      - {name: EPHEMERAL, provisioning: {maxSize: 50GiB}}
    userVolumes:
      - name: data
        provisioning: {diskSelector: {match: disk.transport == "nvme"}, minSize: 100GiB}
        filesystem: {type: xfs}
    networkInterfaces:
      - interface: bond0
        dhcp: true
        mtu: 9000
        bond: {mode: 802.3ad, lacpRate: fast, miimon: 100, deviceSelectors: [{driver: igc}, {busPath: "00:*"}]}
      - interface: br0
        bridge: {interfaces: [eth4], stp: {enabled: true}}
      - interface: wg0
        addresses: [10.9.0.2/24]
        wireguard:
          privateKey: ${WG_KEY}
          peers:
            - publicKey: AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI=
              endpoint: 203.0.113.9:51820
              persistentKeepaliveInterval: 25s
              allowedIPs: [10.9.0.0/24]
  - hostname: w-2
    ipAddress: 192.0.2.22
    installDisk: /dev/sda
    ignoreHostname: true
    talosImageURL: registry.example.com/installer
    nameservers: []
    overridePatches: true
    patches: ["machine: {sysctls: {node.only: '1'}}"]
    extraManifests: [./watchdog.yaml]
