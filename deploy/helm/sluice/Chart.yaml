apiVersion: v2
name: sluice
description: A Kafka worker daemon with a bounded pool, key order, retries, dead letters and a clean drain
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from here.
kubeVersion: ">=1.29.0-0"
