apiVersion: v2
name: muster
description: A gang scheduler, which starts a group of Pods all together or not at all
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
