"""What every kind of bench has: a state directory, ssh logins, and a warden that ends it."""

import fcntl
import os
import re
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from .host import BENCHES, CACHE, CHECKOUT, LabError, wait_until
from .image import CURRENT, Image, cached_image


class Bench(ABC):
    kind: str
    suite = CURRENT

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,30}", name):
            raise LabError(f"bench name {name!r}: use up to 31 lower-case letters, digits and hyphens")
        self.name = name
        self.directory = BENCHES / f"{name}.{self.kind}"
        self.ssh_config = self.directory / "ssh_config"
        self.inventory = self.directory / "inventory.ini"

    @staticmethod
    def kinds() -> dict[str, Callable[[str], Bench]]:
        return {kind.kind: kind for base in Bench.__subclasses__() for kind in (base, *base.__subclasses__())}

    @staticmethod
    def running() -> list[Bench]:
        return [Bench.kinds()[path.suffix[1:]](path.stem) for path in sorted(BENCHES.glob("*.*"))]

    @staticmethod
    def named(name: str) -> Bench | None:
        return next((bench for bench in Bench.running() if bench.name == name), None)

    @abstractmethod
    def boot(self, image: Image) -> None:
        """Power on, and call `reach_through`."""

    @abstractmethod
    def power_off(self) -> None:
        """End every process of the bench, in whatever state it is."""

    @abstractmethod
    def reboot(self) -> None: ...

    def start(self, owner: int | None = None) -> Self:
        """Boot a fresh bench that lasts until `stop`, or until the process `owner` (this one) ends."""
        image = cached_image(self.suite)
        self._hire_warden(owner or os.getpid())
        try:
            self.boot(image)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        try:
            with (self.directory / "warden").open() as warden:
                if not _try_lock(warden.fileno()):
                    os.kill(int(warden.read()), signal.SIGTERM)
                    fcntl.flock(warden, fcntl.LOCK_EX)
        except FileNotFoundError:
            pass
        self.erase()

    def erase(self) -> None:
        if self.directory.exists():
            self.power_off()
            subprocess.run(["rm", "-rf", "--one-file-system", self.directory], check=True)

    def is_abandoned(self) -> bool:
        """Whether its warden was killed too, so that nobody will erase it."""
        try:
            with (self.directory / "warden").open() as warden:
                return _try_lock(warden.fileno())
        except FileNotFoundError:
            return True

    def _hire_warden(self, owner: int) -> None:
        with (CACHE / "roster.lock").open("w") as roster:
            fcntl.flock(roster, fcntl.LOCK_EX)
            for bench in Bench.running():
                if bench.is_abandoned():
                    bench.erase()
            if Bench.named(self.name):
                raise LabError(f"a bench named {self.name} is running; end it with: python -m lab down {self.name}")
            self.directory.mkdir()
            with (self.directory / "warden").open("w") as lock:
                # The warden inherits the lock, which so shows whether it lives.
                fcntl.flock(lock, fcntl.LOCK_EX)
                command = [sys.executable, "-m", "lab.warden", self.name, str(owner)]
                lock.write(str(self.spawn(command, keep=lock.fileno())))

    def spawn(self, command: list[str], keep: int | None = None) -> int:
        """Start a process that outlives this one, and return its pid."""
        with (self.directory / "host.log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=CHECKOUT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[] if keep is None else [keep],
                start_new_session=True,
            )
        process.returncode = 0  # Nobody waits for it, on purpose.
        return process.pid

    def reach_through(self, image: Image, *ssh_options: str) -> None:
        options = [
            "User root",
            f'IdentityFile "{image.key}"',
            "IdentitiesOnly yes",
            "StrictHostKeyChecking no",
            "UserKnownHostsFile /dev/null",
            "LogLevel ERROR",
            "KexAlgorithms curve25519-sha256",
            *ssh_options,
        ]
        self.ssh_config.write_text("\n  ".join([f"Host {self.name}", *options]) + "\n")
        self.inventory.write_text(
            f"[benches]\n{self.name} ansible_ssh_common_args='-F {self.ssh_config}' ansible_pipelining=true "
            f"ansible_control_path={self.directory}/%%r ansible_python_interpreter=/usr/bin/python3\n"
        )
        self.wait_for_boot()

    def wait_for_boot(self, condition: str = "true") -> None:
        booted = f"{condition} && systemctl is-system-running --wait | grep -qE 'running|degraded'"

        def has_booted() -> bool:
            return self.run(booted, check=False, new_login=True).returncode == 0

        wait_until(has_booted, f"{self.name} to boot", 300, self.directory)

    @property
    def shared_login(self) -> tuple[str, ...]:
        """ssh's options for one login that stays for each user."""
        return "ControlMaster auto", f"ControlPath {self.directory}/ssh-%r", "ControlPersist yes"

    def log_out(self) -> None:
        """End the shared logins. The next ones have the groups that their users have by then."""
        for login in self.directory.glob("ssh-*"):
            subprocess.run(["ssh", "-S", login, "-O", "exit", self.name], capture_output=True, check=False)

    def ssh_command(self, command: str, user: str = "root", *options: str) -> list[str]:
        """Each use is a login of its own, except in QEMU."""
        return ["ssh", "-F", str(self.ssh_config), "-oConnectTimeout=20", *options, "-l", user, self.name, command]

    def run(
        self, command: str, user: str = "root", *, stdin: str = "", check: bool = True, new_login: bool = False
    ) -> subprocess.CompletedProcess[str]:
        """A user's commands share a login, since one costs more than most commands do."""
        argv = self.ssh_command(command, user, *(f"-o{option}" for option in self.shared_login if not new_login))
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=600, check=False)
        if check and done.returncode:
            raise LabError(f"{user}@{self.name}: {command}\nexited {done.returncode}: {done.stdout}{done.stderr}")
        return done

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
