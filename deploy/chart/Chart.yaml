apiVersion: v2
name: ichor
description: Runs Talos Linux clusters from Kubernetes objects
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.31.0-0"
