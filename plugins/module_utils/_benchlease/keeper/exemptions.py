"""Following the exempt containers. Each gets a new cgroup at every start, which the guard must learn of at once."""

from __future__ import annotations

import asyncio
import glob
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from ..hardware import engines
from ..kernel import cgroup
from ..kernel.inotify import Creations
from ..rules.bench import Bench
from .threads import in_thread, start_task


class ExemptContainers:
    def __init__(self, bench: Bench, reconcile: Callable[[], None]) -> None:
        self._bench, self._reconcile = bench, reconcile
        self._wanted: list[str] = []
        self._cgroups: dict[str, list[str]] = {}  # By engine.
        self._creations: Creations | None = None

    async def follow_configuration(self) -> None:
        if (wanted := self._bench.config["exempt_containers"]) != self._wanted and cgroup.find_mount_point():
            if not self._creations:
                self._creations = Creations()
                asyncio.get_running_loop().add_reader(self._creations.fileno(), self._on_creation)
            self._wanted = wanted
            await self._ask(engines.CGROUPS)

    def _on_creation(self) -> None:
        names = self._creations.names() if self._creations else []
        started = {found[0] for name in names if (found := engines.container_at(f"/{name}"))}
        # An engine makes the directory for its containers when the first one starts.
        homes = {engine for engine, paths in engines.CGROUPS.items() if set(map(os.path.dirname, paths)) & set(names)}
        if self._wanted and (started or homes):
            self._reconcile()  # One that has only been restarted is known already.
            start_task(self._ask(started | homes))

    async def _ask(self, asked: Iterable[str]) -> None:
        root = cgroup.mount_point()
        for path in ("", *(os.path.dirname(path) for paths in engines.CGROUPS.values() for path in paths)):
            if self._creations:
                self._creations.watch(f"{root}/{path}")
        for engine in asked:
            # At boot no container runs yet, and an engine that is asked waits for the keeper's start.
            is_in_use = any(glob.glob(f"{root}/{path.format('*')}") for path in engines.CGROUPS[engine])
            with suppress(OSError):  # What it said last stands.
                names = await in_thread(engines.names, engine) if self._wanted and is_in_use else {}
                ids = [container_id for container_id, name in names.items() if name in self._wanted]
                self._cgroups[engine] = [f"{root}/{path.format(x)}" for x in ids for path in engines.CGROUPS[engine]]
        self._bench.exempt_containers = [path for paths in self._cgroups.values() for path in paths]
        self._reconcile()
