"""The eBPF guard: load it, attach it to the cgroup root, and find it again.

Only the link is pinned. The program and its maps are reached through it, so they are always the ones in force.
"""

from __future__ import annotations

import os
import struct

from ..errors import BenchleaseError
from ..kernel import bpf, cgroup
from . import guard_program, locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .targets import Node

PROGRAM_NAME = f"lease_{guard_program.SOURCE_SHA256[:9]}"
DRAFT_PIN = f"{locations.GUARD_PIN}_new"


class Guard:
    def __init__(self, program: int, maps: dict[str, int]) -> None:
        self._program = program
        self._maps = maps

    @classmethod
    def load(cls) -> Guard:
        """A new guard with empty maps, attached to nothing."""
        try:
            maps = {name: bpf.map_create(name, *shape) for name, shape in guard_program.MAPS.items()}
            code = b"".join(
                bpf.map_fd_instruction(bytes.fromhex(word), maps[name]) if name else bytes.fromhex(word)
                for word, name in guard_program.INSTRUCTIONS
            )
            return cls(bpf.prog_load(PROGRAM_NAME, bpf.BPF_PROG_TYPE_CGROUP_DEVICE, code), maps)
        except OSError as error:
            raise unavailable(f"Linux {os.uname().release} refuses to load it ({error.strerror})") from None

    @classmethod
    def attached(cls) -> Guard | None:
        """This release's guard, if the kernel says that it is attached to the cgroup root."""
        try:
            link = bpf.obj_get(locations.GUARD_PIN)
        except OSError:
            return None
        try:
            program_id, cgroup_id = bpf.cgroup_link_info(link)
            if cgroup_id != cgroup.id_of(cgroup.mount_point()):
                return None
            program = bpf.prog_get_fd_by_id(program_id)
            name, map_ids = bpf.prog_info(program)
            if name != PROGRAM_NAME:
                os.close(program)
                return None
            return cls(program, dict(zip(guard_program.MAPS, map(bpf.map_get_fd_by_id, map_ids))))
        finally:
            os.close(link)

    def attach(self) -> None:
        """Take the place of any other guard. Both apply for a moment, so there is no gap."""
        root = os.open(cgroup.mount_point(), os.O_RDONLY)
        try:
            link = bpf.link_create(self._program, root, bpf.BPF_CGROUP_DEVICE)
            try:
                _remove_link(DRAFT_PIN)
                bpf.obj_pin(link, DRAFT_PIN)
            finally:
                os.close(link)
            _remove_link(locations.GUARD_PIN)
            os.rename(DRAFT_PIN, locations.GUARD_PIN)
        except OSError as error:
            raise unavailable(f"it can't be attached and pinned at {locations.GUARD_PIN} ({error.strerror})") from None
        finally:
            os.close(root)

    def enforce(self, holders: dict[Node, int], members: set[tuple[int, int]]) -> None:
        """Make the maps say which lease holds each node, and which cgroups belong to each lease."""
        self._fill("members", {struct.pack("=QQ", *member): b"\1" for member in members})
        self._fill("nodes", {_node_key(*node): struct.pack("=Q", lease) for node, lease in holders.items()})

    def _fill(self, name: str, wanted: dict[bytes, bytes]) -> None:
        _, key_size, value_size, _, _ = guard_program.MAPS[name]
        present = bpf.map_items(self._maps[name], key_size, value_size)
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
        "It needs Linux 6.1 or later, cgroup v2 and a bpffs at /sys/fs/bpf. "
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
