"""A bench in namespaces: systemd as PID 1 on an overlay, with its own cgroup root, bpffs and network."""

import os
import signal
from pathlib import Path

from plugins.module_utils._benchlease.config.settings import checked_config
from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.guard.links import Guard
from plugins.module_utils._benchlease.kernel import cgroup, landlock

from .bench import Bench
from .host import LAB_SOURCE, prepare_cache, wait_until
from .image import NEW, Image, cached_image

POWER_OFF = signal.SIGRTMIN + 4


def missing_kernel_feature() -> str | None:
    """What keeps this machine's own kernel from running the product in a namespace bench."""
    prepare_cache()
    if not landlock.abi_version():
        return "Landlock"
    try:
        cgroup.mount_point()
        Guard.load(checked_config({})).close()  # Loaded, never attached.
    except OSError, BenchleaseError:
        return "BPF for cgroup v2"
    return None


class NamespaceBench(Bench):
    kind = "namespaces"

    @property
    def cgroup(self) -> Path:
        return Path(cgroup.mount_point()) / f"benchlease-lab-{self.name}"

    def boot(self, image: Image) -> None:
        self.cgroup.mkdir()
        self.spawn(
            [
                *("sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.cgroup / "cgroup.procs")),
                *("unshare", "--cgroup", "--mount", "--pid", "--net", "--uts", "--ipc", "--fork"),
                *("bash", str(LAB_SOURCE / "namespaces-init.sh"), self.name, str(image.rootfs), str(self.directory)),
            ]
        )
        wait_until(self._init_pid, f"systemd in {self.name}", logs=self.directory)
        netcat = f"{image.rootfs}/usr/bin/busybox nc 127.0.0.1 22"
        self.reach_through(image, f"ProxyCommand nsenter --target {self._init_pid()} --net {netcat}")

    def reboot(self) -> None:
        """Keeps the disk. /run, the bpffs and the cgroups are new, as after a real reboot."""
        if pid := self._init_pid():
            os.kill(pid, POWER_OFF)
            wait_until(lambda: not cgroup.is_populated(str(self.cgroup)), f"{self.name} to shut down")
        self.log_out()
        self.power_off()
        self.boot(cached_image(self.suite))

    def power_off(self) -> None:
        wait_until(lambda: cgroup.destroy(str(self.cgroup), seconds=1), f"the processes of {self.name} to end")

    def _init_pid(self) -> int | None:
        try:
            for pid in (self.cgroup / "init.scope/cgroup.procs").read_text().split():
                if f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text():
                    return int(pid)
        except FileNotFoundError, ProcessLookupError:
            pass
        return None


class NewNamespaceBench(NamespaceBench):
    """Debian's testing suite, with sudo-rs as its sudo and the suite's newest Python as its python3."""

    kind = "namespaces-new"
    suite = NEW
