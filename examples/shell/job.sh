#!/bin/sh
# A command for each message: the value is on stdin, and the rest in KAFKA_* variables.
#
#   sluice run --group billing --topics orders --per-message -- ./job.sh
set -eu

order=$(sed -n 's/.*"id": *\([0-9][0-9]*\).*/\1/p')
if [ -z "$order" ]; then
  echo "the order has no id" >&2
  exit 65 # a dead letter at once; 75 is "try later", and any other failure is a retry
fi
echo "billed order $order at offset $KAFKA_OFFSET"
