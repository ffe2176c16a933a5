#!/bin/bash
# PID 1 of a namespace bench: assemble its root, give up what could harm the machine, and become systemd.
set -euo pipefail
name=$1 image=$2 state=$3
[ $$ = 1 ] || { echo "$0 must be the first process of new namespaces" >&2; exit 2; }
umask 022

mkdir -p "$state"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$image,upperdir=$state/upper,workdir=$state/work" "$state/root"
cd "$state/root"

# The engines' own overlays can't sit on ours.
for engine in docker containerd containers; do
    mkdir -p "$state/$engine" "var/lib/$engine"
    mount --bind "$state/$engine" "var/lib/$engine"
done

# Of the kernel's settings, only this network namespace's stay writable.
mount -t proc proc proc
mount --bind proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,ro proc/sys
for path in proc/{sysrq-trigger,irq,bus,fs}; do
    [ ! -e "$path" ] || mount --bind -o ro "$path" "$path"
done
mount -t sysfs -o ro,nosuid,nodev,noexec sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t bpf -o mode=700 bpf sys/fs/bpf
mount -t tmpfs -o mode=755 tmpfs run

mount -t tmpfs -o mode=755 tmpfs dev
for node in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0; do
    IFS=: read -r file major minor <<<"$node"
    mknod -m 666 "dev/$file" c "$major" "$minor"
done
mkdir dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx
touch dev/console "$state/console.log"
mount --bind "$state/console.log" dev/console

mkdir -p run/systemd/system
for unit in systemd-udevd{.service,-control.socket,-kernel.socket} systemd-nsresourced.{service,socket} \
    systemd-{udev-trigger,sysctl,modules-load,remount-fs}.service modprobe@.service \
    sys-kernel-{debug,tracing,config}.mount sys-fs-fuse-connections.mount dev-hugepages.mount; do
    ln -s /dev/null "run/systemd/system/$unit"
done
echo "$name" >etc/hostname
echo "127.0.0.1 localhost $name" >etc/hosts

mkdir -p .machine
pivot_root . .machine
cd /
export PATH=/usr/sbin:/usr/bin
umount --lazy /.machine
rmdir /.machine
mount --make-rshared /

dropped=$(printf -- '-%s,' sys_module sys_time sys_boot sys_rawio sys_tty_config syslog mac_admin mac_override \
    audit_control audit_read wake_alarm block_suspend)
exec setpriv --bounding-set "${dropped%,}" env -i container=lab /usr/lib/systemd/systemd
