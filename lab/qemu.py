"""A bench in QEMU: Debian's kernel, udev, and two emulated FTDI cables with serials LAB0001 and LAB0002."""

import json
import os
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .bench import Bench
from .host import LabError, architecture, run, wait_until
from .image import OLD, Image

# Program and machine options, then the console's name.
MACHINES = {
    "amd64": (["qemu-system-x86_64", "-machine", "q35,sata=off,smbus=off", "-cpu", "qemu64"], "ttyS0"),
    "arm64": (["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
}
CABLES = (1, 2)
# With fixed addresses, QEMU can reuse its translation of a program from one process to the next.
FOR_SPEED = "norandmaps mitigations=off init_on_alloc=0 fsck.mode=skip"


def _serial(cable: int) -> str:
    return f"LAB000{cable}"


def _cable(number: int, serial: str | None = None) -> str:
    device = f"usb-serial,id=cable{number},port={number},chardev=wire{number}"
    return f"{device},serial={serial or _serial(number)},always-plugged=on"


class QemuBench(Bench):
    kind = "qemu"

    @property
    def monitor(self) -> Path:
        return self.directory / "monitor"

    def _wire(self, cable: int) -> str:
        """What a cable's serial line leads to. With nobody on the socket, the bytes are dropped."""
        return f"socket,id=wire{cable},path={self.directory}/wire{cable},server=on,wait=off"

    @contextmanager
    def echoing(self) -> Iterator[None]:
        """While the block runs, each cable has a board that sends back what it gets."""

        def echo(wire: socket.socket) -> None:
            while data := wire.recv(4096):
                wire.sendall(data)

        with ExitStack() as stack:
            pool = stack.enter_context(ThreadPoolExecutor())
            for cable in CABLES:
                (wire := stack.enter_context(socket.socket(socket.AF_UNIX))).connect(f"{self.directory}/wire{cable}")
                stack.callback(wire.shutdown, socket.SHUT_RDWR)
                pool.submit(echo, wire)
            yield

    def boot(self, image: Image) -> None:
        disk = self.directory / "disk.qcow2"
        run("qemu-img", "create", "-q", "-f", "qcow2", "-b", image.disk, "-F", "raw", disk)
        machine, console = MACHINES[architecture()]
        run(
            *machine,
            # Software emulation runs everywhere, also on machines that are virtual themselves.
            # With two processors, one spins for minutes whenever this machine is too busy to run the other.
            *("-accel", "tcg", "-smp", "1", "-m", "1024", "-nodefaults", "-display", "none"),
            *("-kernel", image.boot_file("vmlinuz"), "-initrd", image.boot_file("initrd.img")),
            *("-append", f"root=/dev/vda rw console={console} quiet net.ifnames=0 {FOR_SPEED}"),
            *("-drive", f"file={disk},if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
            *("-netdev", "user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-10.0.2.15:22"),
            *("-device", "virtio-net-pci,netdev=net,romfile=", "-device", "qemu-xhci"),
            *(word for n in CABLES for word in ("-chardev", self._wire(n), "-device", _cable(n))),
            *("-serial", f"file:{self.directory}/console.log", "-qmp", f"unix:{self.monitor},server=on,wait=off"),
            *("-pidfile", self.directory / "pid", "-daemonize"),
        )
        # Its tests come one after the other, and so decide how long a run takes. `nice` counts only within a session.
        with suppress(OSError):
            Path(f"/proc/{self._pid()}/autogroup").write_text("-5")
        forward = next(line for line in self._command("info usernet").splitlines() if "HOST_FORWARD" in line)
        # An emulated login takes seconds, so each user has only one.
        self.reach_through(image, "HostName 127.0.0.1", f"Port {forward.split()[3]}", *self.shared_login)

    def reboot(self) -> None:
        boot_id = self.run("cat /proc/sys/kernel/random/boot_id").stdout.strip()
        self.run("systemctl reboot", check=False)
        self.log_out()  # QEMU's network would keep the logins waiting for good.
        self.wait_for_boot(f"! grep -q {boot_id} /proc/sys/kernel/random/boot_id")

    def power_off(self) -> None:
        if pid := self._pid():
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not self._pid(), f"the QEMU of {self.name} to end")

    def unplug(self, cable: int) -> None:
        self._command(f"device_del cable{cable}")
        self.settle(f"! test -e /sys/bus/usb/devices/*-{cable}")

    def plug(self, cable: int, serial: str | None = None, settle: bool = True) -> None:
        """With another `serial`, it is another cable in that port, or the same after a firmware load."""
        self._command(f"device_add {_cable(cable, serial)}")
        if settle:
            self.settle(f"test -e {self.tty(cable, serial)}")

    @contextmanager
    def plugged(self, device: str, port: str, options: str = "") -> Iterator[None]:
        """One more device while the block runs: a usb-hub, a usb-serial, or a usb-storage with an empty disk."""
        name, backend = f"extra{os.urandom(4).hex()}", ""
        if device == "usb-serial":
            self._command(f"chardev-add null,id={name}-wire")
            backend = f"chardev={name}-wire,always-plugged=on"
        elif device == "usb-storage":
            run("truncate", "--size=4M", disk := self.directory / name)
            self._command(f"drive_add 0 if=none,id={name}-disk,format=raw,file={disk}")
            backend = f"drive={name}-disk"
        self._command("device_add " + ",".join(filter(None, (device, f"id={name},port={port}", backend, options))))
        sign = {"usb-serial": "/*/ttyUSB*", "usb-storage": "/*/host*/target*/*/block/*/dev"}.get(device, "/*/driver")
        try:
            self.settle(f"test -e /sys/bus/usb/devices/?-{port}{sign}")
            yield
        finally:
            self._command(f"device_del {name}")
            self.settle(f"! test -e /sys/bus/usb/devices/?-{port}")

    def settle(self, condition: str) -> None:
        self.run(f"timeout 240 sh -c 'until {condition}; do sleep 0.1; done' && udevadm settle")

    @staticmethod
    def tty(cable: int, serial: str | None = None) -> str:
        return f"/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_{serial or _serial(cable)}-if00-port0"

    def _pid(self) -> int | None:
        try:
            pid = int((self.directory / "pid").read_text())
            return pid if bytes(self.monitor) in Path(f"/proc/{pid}/cmdline").read_bytes() else None
        except FileNotFoundError, ProcessLookupError, ValueError:
            return None

    def _command(self, line: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.monitor))
            requests = [
                {"execute": "qmp_capabilities"},
                {"execute": "human-monitor-command", "arguments": {"command-line": line}, "id": "ours"},
            ]
            connection.sendall("".join(map(json.dumps, requests)).encode())
            with connection.makefile() as replies:
                reply = next(reply for reply in map(json.loads, replies) if reply.get("id") == "ours")
        if "error" in reply or reply["return"].startswith("Error"):
            raise LabError(f"QEMU refused {line!r}: {reply}")
        return str(reply["return"])


class OldQemuBench(QemuBench):
    """Debian 11, with Linux 5.10 and Python 3.9. It has no containers."""

    kind = "qemu-old"
    suite = OLD
