#!/bin/bash
# kubectl on the operator side. It first renews the stack's kubeconfig if the stack has changed since.
lab=$(dirname "$0")/..
kubeconfig=$lab/stack/kubeconfig

if [[ $lab/state.json -nt $kubeconfig ]] &&
  text=$(pulumi --cwd "$lab/stack" stack output kubeconfig --show-secrets --stack dev 2> /dev/null < /dev/null); then
  (umask 077 && echo "$text" > "$kubeconfig.$$" && mv "$kubeconfig.$$" "$kubeconfig")
fi
exec "$lab/bin/real-kubectl" "$@"
