#!/bin/sh
# sshd's forced command on a host that stands for many. It prints the survey that was recorded for this user and for the
# address that was dialled, with the time of now. Anything else that it is asked fails.
if [ "$SSH_ORIGINAL_COMMAND" != survey ] && ! grep -c machine-id > /dev/null; then
  echo "only a survey was recorded" >&2; exit 1
fi
address=${SSH_CONNECTION#* * }
cat "/var/lib/replay/$USER-${address% *}" && printf 'clock\0%s\0' "$(date +%s)"
