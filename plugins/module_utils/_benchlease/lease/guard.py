"""The eBPF guard: load it, attach it to a cgroup, and find it again.

Only the link is pinned. The program and its maps are reached through it, so they are always the ones in force.
"""

from __future__ import annotations

import os
import struct
import time

from ..errors import BenchleaseError, printable
from ..kernel import bpf, cgroup
from . import guard_program, locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .targets import Node

# By preference. A program's name says which release and which variant it is.
VARIANTS = {"full": guard_program.FULL, "basic": guard_program.BASIC}
PROGRAM_NAMES = {f"lease_{guard_program.SOURCE_SHA256[:8]}{variant[0]}": variant for variant in VARIANTS}
DRAFT_PIN = f"{locations.GUARD_PIN}_new"
# In place of a lease's id: the members that any node admits, and the holder of a node that admits no others.
EXEMPT, NOBODY = 0, 2**64 - 1


class Denial:
    def __init__(self, key: bytes, value: bytes) -> None:
        kind, major, minor, self.uid, self.cgroup_id, self.lease_id, name = struct.unpack("=4IQQ16s", key)
        nanoseconds, self.count, self.pid = struct.unpack("=QII", value)
        self.node: Node = kind == bpf.BPF_DEVCG_DEV_BLOCK, major, minor
        self.name = printable(os.fsdecode(name.partition(b"\0")[0]))
        self.time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + nanoseconds / 1e9


class Guard:
    def __init__(self, program: int, variant: str, maps: dict[str, int]) -> None:
        self._program = program
        self.variant = variant
        self._maps = maps

    @classmethod
    def load(cls) -> Guard:
        """A new guard with empty maps, attached to nothing. It is the best variant that the kernel takes."""
        try:
            bpf.lift_memory_limit()
            maps = {name: bpf.map_create(name, *shape) for name, shape in guard_program.MAPS.items()}
            best, fallback = PROGRAM_NAMES
            try:
                return cls._load(best, maps)
            except OSError:
                return cls._load(fallback, maps)
        except OSError as error:
            raise unavailable(f"Linux {os.uname().release} refuses to load it ({error.strerror})") from None

    @classmethod
    def _load(cls, program_name: str, maps: dict[str, int]) -> Guard:
        variant = PROGRAM_NAMES[program_name]
        code = b"".join(
            bpf.map_fd_instruction(bytes.fromhex(word), maps[name]) if name else bytes.fromhex(word)
            for word, name in VARIANTS[variant]
        )
        return cls(bpf.prog_load(program_name, bpf.BPF_PROG_TYPE_CGROUP_DEVICE, code), variant, maps)

    @classmethod
    def attached(cls, to_cgroup: str) -> Guard | None:
        """This release's guard, if the kernel says that it is attached there."""
        try:
            link = bpf.obj_get(locations.GUARD_PIN)
        except OSError:
            return None
        try:
            program_id, cgroup_id = bpf.cgroup_link_info(link)
            if cgroup_id != cgroup.id_of(cgroup.mount_point() + to_cgroup):
                return None
            program = bpf.prog_get_fd_by_id(program_id)
            name, map_ids = bpf.prog_info(program)
            if name not in PROGRAM_NAMES:
                os.close(program)
                return None
            maps = dict(zip(guard_program.MAPS, map(bpf.map_get_fd_by_id, map_ids)))
            return cls(program, PROGRAM_NAMES[name], maps)
        finally:
            os.close(link)

    def attach(self, to_cgroup: str) -> None:
        """Take the place of any other guard. Both apply for a moment, so there is no gap."""
        try:
            os.makedirs(cgroup.mount_point() + to_cgroup, exist_ok=True)  # At boot, systemd has yet to make it.
            directory = os.open(cgroup.mount_point() + to_cgroup, os.O_RDONLY)
            try:
                link = bpf.link_create(self._program, directory, bpf.BPF_CGROUP_DEVICE)
            finally:
                os.close(directory)
            try:
                _remove_link(DRAFT_PIN)
                bpf.obj_pin(link, DRAFT_PIN)
            finally:
                os.close(link)
            _remove_link(locations.GUARD_PIN)
            os.rename(DRAFT_PIN, locations.GUARD_PIN)
        except OSError as error:
            raise unavailable(f"it can't be attached and pinned at {locations.GUARD_PIN} ({error.strerror})") from None

    def enforce(self, holders: dict[Node, int], members: set[tuple[int, int]]) -> None:
        """Make the maps say which lease holds each node, and which cgroups belong to each lease."""
        self._fill("members", {struct.pack("=QQ", *member): b"\1" for member in members})
        self._fill("nodes", {_node_key(*node): struct.pack("=Q", lease) for node, lease in holders.items()})

    def denials(self) -> list[Denial]:
        return [Denial(key, value) for key, value in self._items("denials").items()]

    def _items(self, name: str) -> dict[bytes, bytes]:
        _, key_size, value_size, entries, _ = guard_program.MAPS[name]
        return bpf.map_items(self._maps[name], key_size, value_size, entries)

    def _fill(self, name: str, wanted: dict[bytes, bytes]) -> None:
        present = self._items(name)
        for key in present.keys() - wanted.keys():
            bpf.map_delete(self._maps[name], key)
        for key, value in wanted.items() - present.items():
            bpf.map_update(self._maps[name], key, value)

    def close(self) -> None:
        for descriptor in (self._program, *self._maps.values()):
            os.close(descriptor)


def detach() -> None:
    _remove_link(DRAFT_PIN)
    _remove_link(locations.GUARD_PIN)


def unavailable(reason: str) -> BenchleaseError:
    return BenchleaseError(
        "guard_unavailable",
        f"the guard is off: {reason}",
        "It needs Linux 5.10 or later, cgroup v2 and a bpffs at /sys/fs/bpf. "
        "With require_kernel: false, leases are advisory instead.",
    )


def _node_key(is_block: bool, major: int, minor: int) -> bytes:
    return struct.pack("=III", bpf.BPF_DEVCG_DEV_BLOCK if is_block else bpf.BPF_DEVCG_DEV_CHAR, major, minor)


def _remove_link(pin: str) -> None:
    if os.path.exists(pin):
        link = bpf.obj_get(pin)
        # Unlinking alone would detach it only some time later.
        bpf.link_detach(link)
        os.close(link)
        os.unlink(pin)
