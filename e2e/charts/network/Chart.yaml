# Looks like a CNI to the simulator, and keeps its config where Cilium does.
apiVersion: v2
name: network
version: 0.1.0
