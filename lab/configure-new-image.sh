#!/bin/sh
# What configure-image.sh is to the other images. It names few units, since those of a moving suite come and go.
set -eu

# The container engines start on first use of their sockets.
rm -f /etc/systemd/system/*.target.wants/docker* /etc/systemd/system/*.target.wants/containerd* \
    /etc/systemd/system/*.target.wants/podman* /etc/systemd/system/*.target.wants/netavark*
systemctl --quiet enable docker.socket podman.socket

# As Ubuntu has it.
ln -sf sudo-rs /usr/bin/sudo
ln -sf "$(command -v visudo-rs)" /usr/sbin/visudo
ln -sf "$(printf '%s\n' /usr/bin/python3.[0-9][0-9] | tail -n 1)" /usr/bin/python3

for user in alice bob carol; do
    useradd --create-home --shell /bin/bash --password '*' --groups plugdev,dialout "$user"
    cp -a /root/.ssh "/home/$user/"
    chown -R "$user:" "/home/$user/.ssh"
done

# A first boot would apply presets and undo these choices.
echo 0123456789abcdef0123456789abcdef >/etc/machine-id

# These reach outside a namespace bench.
systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer fstrim.timer systemd-binfmt.service \
    proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount systemd-pstore.service \
    systemd-journald-audit.socket getty-static.service getty@.service console-getty.service
mkdir -p /etc/systemd/system-generators /var/lib/systemd/linger
ln -s /dev/null /etc/systemd/system-generators/systemd-ssh-generator
touch /var/lib/systemd/linger/root
echo UserStopDelaySec=infinity >>/etc/systemd/logind.conf
rm -f /etc/resolv.conf
touch /etc/resolv.conf /etc/default/locale /etc/.updated /var/.updated
