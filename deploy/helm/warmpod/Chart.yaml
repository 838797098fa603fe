apiVersion: v2
name: warmpod
description: Keeps pools of pods warm and leases out one that answers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
