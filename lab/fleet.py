"""Several benches with one inventory and one ssh configuration."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from . import new_bench


class Fleet:
    """Its `missing` hosts are in the inventory, and refuse every connection."""

    def __init__(self, name: str, size: int, missing: Sequence[str] = ()) -> None:
        self.name = name
        self.benches = [new_bench(f"{name}-{number + 1}") for number in range(size)]
        self.hosts = [bench.name for bench in self.benches]
        self.inventory = self.benches[0].directory / "fleet.ini"
        self.ssh_config = self.benches[0].directory / "fleet_ssh_config"
        self._missing = missing
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as running:
            for bench in self.benches:
                running.enter_context(bench)
            refusing = "".join(f"Host {host}\n  HostName 127.0.0.1\n  Port 1\n" for host in self._missing)
            self.ssh_config.write_text(refusing + "".join(bench.ssh_config.read_text() for bench in self.benches))
            lines = "".join(f"{host} ansible_ssh_common_args='-F {self.ssh_config}'\n" for host in self._missing)
            self.inventory.write_text(f"[benches]\n{lines}" + "".join(b.inventory.read_text() for b in self.benches))
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
