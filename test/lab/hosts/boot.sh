#!/bin/bash
# Usage: boot.sh SYSTEM DISK CGROUP...
# The first process of a host, already in its namespaces. It builds the host's mounts and becomes systemd.
set -euo pipefail
umask 022
system=$1 disk=$2
shift 2

# A cgroup namespace is rooted where its creator stands, so join first and then start again inside one.
if (($# > 0)); then
  for cgroup in "$@"; do echo $$ > "$cgroup/cgroup.procs"; done
  exec unshare --cgroup bash "$0" "$system" "$disk"
fi

read_only() {
  mount --bind "$1" "$2"
  mount -o remount,bind,ro "$2"
}

# Covers a kernel file with a private one.
stand_in() {
  [[ -e $1 ]] || return 0
  local file="run/lab/${1//\//.}"
  echo "$2" > "$file"
  mount --bind "$file" "$1"
}

mount_disk() {
  mount -t overlay overlay -o "lowerdir=$system,upperdir=$disk/changes,workdir=$disk/work" "$disk/root"
  cd "$disk/root"
  # Container runtimes keep overlays under /var, and an overlay cannot lie on another.
  mount --bind "$disk/var" var
  mount -t tmpfs -o mode=755 tmpfs run
  mkdir run/lab
}

mount_devices() {
  mount -t tmpfs -o mode=755 tmpfs dev
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  # The kubelet insists on a kernel log, but the real one belongs to the machine.
  cp -a /dev/null dev/kmsg
  mkdir dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
}

mount_kernel() {
  mount -t sysfs -o ro sysfs sys
  mount -t proc proc proc

  # Only net/ is the host's own. The rest of /proc/sys would change the whole machine.
  read_only proc/sys proc/sys
  mount --bind proc/sys/net proc/sys/net
  mount -o remount,bind,rw proc/sys/net
  if [[ -e proc/sysrq-trigger ]]; then read_only proc/sysrq-trigger proc/sysrq-trigger; fi

  # The kubelet does not start unless it finds or can write these values.
  stand_in proc/sys/vm/overcommit_memory 1
  stand_in proc/sys/vm/panic_on_oom 0
  stand_in proc/sys/kernel/panic 10
  stand_in proc/sys/kernel/panic_on_oops 1
  stand_in proc/sys/kernel/keys/root_maxkeys 1000000
  stand_in proc/sys/kernel/keys/root_maxbytes 25000000
  # Each boot of a host has an ID of its own, as under systemd-nspawn.
  stand_in proc/sys/kernel/random/boot_id "$(< /proc/sys/kernel/random/uuid)"
  # The machine's swap is not the host's to see or turn off.
  stand_in proc/swaps "Filename Type Size Used Priority"

  # A new namespace may inherit these as 1, which would hide a node that forgets to set them.
  echo 0 > proc/sys/net/ipv4/ip_forward
  echo 0 > proc/sys/net/bridge/bridge-nf-call-iptables

  # modprobe looks for the modules, and kubeadm for the kernel's configuration.
  if [[ -d /lib/modules ]]; then
    mkdir -p usr/lib/modules
    read_only /lib/modules usr/lib/modules
  fi
  local config="/boot/config-$(uname -r)"
  if [[ -f $config ]]; then cp "$config" boot/; fi
}

mount_cgroups() {
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    # Mounted from the host's cgroup namespace, where the kernel leaves the machine's mount flags alone.
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  local controllers name
  while IFS=: read -r _ controllers _; do
    name=${controllers#name=}
    name=${name:-unified}
    [[ -d /sys/fs/cgroup/$name ]] || continue
    mkdir "sys/fs/cgroup/$name"
    case $controllers in
      "") mount -t cgroup2 cgroup2 "sys/fs/cgroup/$name" ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "sys/fs/cgroup/$name" ;;
      *) mount -t cgroup -o "$controllers" cgroup "sys/fs/cgroup/$name" ;;
    esac
  done < /proc/self/cgroup
}

mount_disk
mount_devices
mount_kernel
mount_cgroups

mkdir run/lab/machine
pivot_root . run/lab/machine
export PATH=/usr/sbin:/usr/bin
hash -r
umount --lazy /run/lab/machine
mount --make-rshared /
hostname --file /etc/hostname

# The clock, the kernel's modules and its log are shared with the machine too.
exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-syslog env -i container=airlock-lab /sbin/init
