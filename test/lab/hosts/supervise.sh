#!/bin/bash
# Usage: supervise.sh RESTART... -- BOOT...
# Runs a host, which dies with this script. If the host reboots, this script becomes RESTART.
set -u
restart=()
while [[ $1 != -- ]]; do
  restart+=("$1")
  shift
done
shift

setpriv --pdeathsig KILL "$@"
# In a PID namespace, reboot(2) only ends the first process: with SIGHUP for a restart, and SIGINT for a halt.
if (($? == 128 + 1)); then exec "${restart[@]}"; fi
