#!/bin/sh
# Runs once inside a new root file system, after its packages and lab/rootfs are in place.
set -eu

if command -v docker >/dev/null; then
    # The container engines start on first use of their sockets.
    systemctl --quiet disable docker.service containerd.service podman.service podman-auto-update.service \
        podman-auto-update.timer podman-restart.service podman-clean-transient.service \
        netavark-dhcp-proxy.service netavark-dhcp-proxy.socket netavark-firewalld-reload.service
    systemctl --quiet enable docker.socket podman.socket

    # A bench has no route out, so what tests install comes from a repository on its disk.
    mkdir -p /srv/apt/partial
    cd /srv/apt
    apt-get -qq -o Dir::Cache::archives="$PWD" install --download-only --reinstall --no-install-recommends \
        python3-docker python3-yaml python3-paramiko patchelf docker-registry sudo-rs sssd-proxy libnss-extrausers
    for file in *.deb; do
        dpkg-deb --field "$file"
        printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' "$file" "$(stat -c %s "$file")" "$(sha256sum "$file")"
    done >Packages
    echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list
fi

for user in alice bob carol; do
    useradd --create-home --shell /bin/bash --password '*' --groups plugdev,dialout "$user"
    install -d -m 700 -o "$user" -g "$user" "/home/$user/.ssh"
    install -m 600 -o "$user" -g "$user" /root/.ssh/authorized_keys "/home/$user/.ssh/"
done

echo bench >/etc/hostname
echo '127.0.0.1 localhost bench' >/etc/hosts
rm -f /etc/resolv.conf
touch /etc/resolv.conf /etc/default/locale

# A first boot would apply presets and undo the choices below.
echo 0123456789abcdef0123456789abcdef >/etc/machine-id

systemctl --quiet enable lab-net.service

# These reach outside a namespace bench, or slow an emulated boot.
systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer \
    e2scrub_all.timer e2scrub_reap.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount \
    proc-sys-fs-binfmt_misc.mount systemd-pstore.service systemd-journald-audit.socket getty-static.service \
    getty@.service serial-getty@.service console-getty.service ldconfig.service modprobe@drm.service \
    modprobe@efi_pstore.service
mkdir -p /etc/systemd/system-generators /var/lib/systemd/linger
ln -s /dev/null /etc/systemd/system-generators/systemd-ssh-generator
touch /var/lib/systemd/linger/root
echo UserStopDelaySec=infinity >>/etc/systemd/logind.conf
rm -f /etc/update-motd.d/*

printf '%s\n' virtio_pci virtio_blk ext4 >>/etc/initramfs-tools/modules
update-initramfs -u
touch /etc/.updated /var/.updated
