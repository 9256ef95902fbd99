#!/usr/bin/env bash
# Prints the plain manifests: scripts/manifests.sh >deploy/kubernetes/sluice.yaml
set -euo pipefail
cd "$(dirname "$0")/../deploy/helm"
echo "# Rendered from the chart by scripts/manifests.sh. Copy it, and set the image and the settings."
helm template sluice sluice --values examples/minimal.yaml --kube-version 1.29.0 | grep -v -e '^# Source:' -e '^$'
