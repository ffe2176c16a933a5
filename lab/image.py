"""The Debian systems that benches boot, each built once per recipe and cached."""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from .host import CACHE, LAB_SOURCE, LabError, architecture, prepare_cache, progress, run

CURRENT, OLD, NEW = "trixie", "bullseye", "forky"
FOR_LEASES = (
    *("systemd", "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd", "udev", "sudo", "openssh-server"),
    *("iproute2", "procps", "psmisc", "kmod", "e2fsprogs", "initramfs-tools", "busybox-static", "hyperfine"),
    *("python3", "python3-apt", "python3-yaml", "python3-jmespath", "openocd", "usbutils"),
)
FOR_CONTAINERS = ("python3-docker", "docker.io", "docker-cli", "iptables", "podman", "crun", "uidmap")
FOR_BOARDS = ("gdb-multiarch", "dosfstools", "uhubctl")
PACKAGES = {
    CURRENT: (
        *FOR_LEASES,
        *FOR_CONTAINERS,
        "openfpgaloader",
        "git",
        "python3-venv",
        "tmux",
        "screen",
        "cron",
        *FOR_BOARDS,
    ),
    OLD: tuple(name for name in FOR_LEASES if name != "hyperfine"),
    NEW: (
        *("systemd", "dbus", "libpam-systemd", "mount", "passwd", "openssh-server", "busybox-static"),
        *("sudo-rs", "sudo"),  # Only sudo has a sudoers file and rules for PAM.
        *("python3", "python3.15", "python3-yaml"),
        *FOR_CONTAINERS,
    ),
}
OVERLAY = LAB_SOURCE / "rootfs"
CONFIGURE = {
    CURRENT: LAB_SOURCE / "configure-image.sh",
    OLD: LAB_SOURCE / "configure-image.sh",
    NEW: LAB_SOURCE / "configure-new-image.sh",
}
APT_REFUSAL = re.compile(
    r"^E: (?:The repository .* (?:is not signed|does not have a Release file)|Release file for .* is expired).*",
    re.MULTILINE,
)


class ListsRefusedError(LabError):
    """apt finds no Release file for the suite, or none with a signature that it accepts and that is still valid."""


class Image:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.rootfs = directory / "rootfs"
        self.disk = directory / "disk.raw"
        self.key = directory / "id_ed25519"

    def boot_file(self, name: str) -> Path:
        return next((self.rootfs / "boot").glob(f"{name}-*"))


def cached_image(suite: str) -> Image:
    prepare_cache()
    image = Image(CACHE / f"image-{_recipe_digest(suite)}")
    with (CACHE / f"build-{suite}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.directory.exists():
            draft = Image(CACHE / f"draft-{suite}")
            shutil.rmtree(draft.directory, ignore_errors=True)
            build(draft, suite, lock.fileno())
            draft.directory.rename(image.directory)
    return image


def _recipe_digest(suite: str) -> str:
    digest = hashlib.sha256(repr((suite, PACKAGES[suite], architecture())).encode())
    for path in [CONFIGURE[suite], *sorted(OVERLAY.rglob("*"))]:
        if path.is_file():
            digest.update(bytes(path.relative_to(LAB_SOURCE)) + path.read_bytes())
    return digest.hexdigest()[:12]


def build(image: Image, suite: str, lock: int) -> None:
    """Make the image's directory and all in it. mmdebstrap inherits the descriptor `lock`."""
    progress(f"Building the lab's Debian {suite} image in {CACHE} (once; a few minutes, up to 2 GB)")
    image.directory.mkdir(mode=0o700)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", image.key)
    if suite == NEW:
        _build_for_namespaces(image, suite, lock)
    else:
        _build_for_qemu_too(image, suite, lock)


def _build_for_qemu_too(image: Image, suite: str, lock: int) -> None:
    command = _mmdebstrap(image, suite, f"--include=linux-image-{architecture()}")
    if subprocess.run(command, stdin=subprocess.DEVNULL, pass_fds=[lock], umask=0o022, check=False).returncode:
        raise LabError("mmdebstrap failed; its messages are above")
    progress("Writing the QEMU bench's disk")
    run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", image.rootfs, image.disk, "4G")


def _build_for_namespaces(image: Image, suite: str, lock: int) -> None:
    # A testing suite's lists expire in a week. mmdebstrap doesn't read whether this machine's apt minds that.
    expiry = run("apt-config", "dump", "Acquire::Check-Valid-Until").splitlines()
    done = subprocess.run(
        _mmdebstrap(image, suite, *(f"--aptopt={setting}" for setting in expiry)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        pass_fds=[lock],
        umask=0o022,
        check=False,
    )
    if done.returncode:
        if refusals := APT_REFUSAL.findall(done.stdout):
            raise ListsRefusedError(f"apt refuses the lists of Debian {suite}: {' '.join(refusals)}")
        raise LabError(f"mmdebstrap failed:\n{done.stdout[-4000:]}")


def _mmdebstrap(image: Image, suite: str, *options: str) -> list[str]:
    paths = (OVERLAY, image.key.with_suffix(".pub"), CONFIGURE[suite])
    overlay, key, configure = (shlex.quote(str(path)) for path in paths)
    return [
        # Its mounts and processes end with the namespaces, and those with us.
        *("setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--pid", "--mount-proc", "--kill-child"),
        *("mmdebstrap", "--mode=root", "--variant=apt", f"--architectures={architecture()}"),
        "--include=" + ",".join(PACKAGES[suite]),
        *options,
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")),
        f'--essential-hook=tar -C {overlay} --owner=0 --group=0 --mode=u=rwX,go=rX -c . | tar -C "$1" -x',
        f'--customize-hook=install -D -m 600 {key} "$1/root/.ssh/authorized_keys"',
        f'--customize-hook=chroot "$1" sh <{configure}',
        *(suite, str(image.rootfs)),
        *os.environ.get("BENCHLEASE_LAB_MIRROR", "").split(),
    ]
