#!/bin/bash
# Usage: delegate.sh CGROUP COMMAND...
# Under cgroup v2, gives CGROUP/host every controller. The command waits in a sibling, as CGROUP must stay empty.
set -euo pipefail
cgroup=$1
shift

mkdir -p "$cgroup/supervisor" "$cgroup/host"
echo $$ > "$cgroup/supervisor/cgroup.procs"
for controller in $(< "$cgroup/cgroup.controllers"); do
  echo "+$controller" > "$cgroup/cgroup.subtree_control"
done
exec "$@"
