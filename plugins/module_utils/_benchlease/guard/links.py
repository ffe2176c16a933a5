"""The eBPF guard: load it, attach it to a cgroup, and find it again.

Only the links are pinned. The programs and their maps are reached through them, so they are always the ones in force.
"""

from __future__ import annotations

import errno
import os
import struct
from typing import TYPE_CHECKING

from ..config import locations
from ..errors import BenchleaseError, printable
from ..kernel import bpf, cgroup, clock
from . import program

if TYPE_CHECKING:
    from ..config.stored import Config
    from ..rules.targets import Node

# By preference. A program's name says which release and which variant it is.
VARIANTS = {"full": program.FULL, "basic": program.BASIC}
PROGRAM_NAMES = {f"lease_{program.SOURCE_SHA256[:8]}{variant[0]}": variant for variant in VARIANTS}
# By pin: the function, its type, and where it is attached. All but the first are only for a bench that has ports.
HOOKS = {
    locations.GUARD_PIN: ("device", bpf.BPF_PROG_TYPE_CGROUP_DEVICE, bpf.BPF_CGROUP_DEVICE),
    f"{locations.GUARD_PIN}_connect4": ("connect4", bpf.BPF_PROG_TYPE_CGROUP_SOCK_ADDR, bpf.BPF_CGROUP_INET4_CONNECT),
    f"{locations.GUARD_PIN}_connect6": ("connect6", bpf.BPF_PROG_TYPE_CGROUP_SOCK_ADDR, bpf.BPF_CGROUP_INET6_CONNECT),
    f"{locations.GUARD_PIN}_bind4": ("bind", bpf.BPF_PROG_TYPE_CGROUP_SOCK_ADDR, bpf.BPF_CGROUP_INET4_BIND),
    f"{locations.GUARD_PIN}_bind6": ("bind", bpf.BPF_PROG_TYPE_CGROUP_SOCK_ADDR, bpf.BPF_CGROUP_INET6_BIND),
}
NEEDS = "It needs Linux 5.10 or later, cgroup v2 and a bpffs at /sys/fs/bpf."
DRAFT_PIN = f"{locations.GUARD_PIN}_new"
# In place of a lease's id. See bpf/guard.c for the first two; the last is the holder of a node that admits nobody.
EXEMPT, UNLEASED, NOBODY = 0, 2**64 - 2, 2**64 - 1
FIRST_NETWORK = 2**64 - 1
NODE_TYPES = (bpf.BPF_DEVCG_DEV_CHAR, bpf.BPF_DEVCG_DEV_BLOCK, 3)  # By a node's kind.


class Denial:
    def __init__(self, key: bytes, value: bytes) -> None:
        kind, major, minor, self.uid, self.cgroup_id, self.lease_id, name = struct.unpack("=4IQQ16s", key)
        nanoseconds, self.count, self.pid = struct.unpack("=QII", value)
        self.node: Node = NODE_TYPES.index(kind), major, minor
        self.name = printable(os.fsdecode(name.partition(b"\0")[0]))
        self.time = clock.boot_time() + nanoseconds / 1e9


def _pins(config: Config) -> list[str]:
    return list(HOOKS) if any(target["ports"] for target in config["targets"].values()) else [locations.GUARD_PIN]


def _node_entries(holders: dict[Node, int]) -> dict[bytes, bytes]:
    return {struct.pack("=III", NODE_TYPES[n[0]], *n[1:]): struct.pack("=Q", lease) for n, lease in holders.items()}


class Guard:
    def __init__(self) -> None:
        self.variant = ""
        self.overflow = ""  # What didn't fit into a map.
        self._programs: dict[str, int] = {}
        self._maps: dict[str, int] = {}
        self._written: dict[str, dict[bytes, bytes]] = {}  # By map. Reading one back takes two calls for each entry.

    @classmethod
    def load(cls, config: Config) -> Guard:
        """A new guard with empty maps, attached to nothing. It is the best variant that the kernel takes."""
        guard, (best, fallback) = cls(), PROGRAM_NAMES
        try:
            bpf.lift_memory_limit()
            guard._maps = {name: bpf.map_create(name, *shape) for name, shape in program.MAPS.items()}
            try:
                guard._load_programs(best, _pins(config))
            except OSError as refusal:
                if refusal.errno != errno.EINVAL:  # Which is the verifier's word for a helper that it doesn't have.
                    raise
                guard._load_programs(fallback, _pins(config))
        except OSError as error:
            guard.close()
            raise unavailable(f"Linux {os.uname().release} refuses to load it ({error.strerror})") from None
        return guard

    def _load_programs(self, program_name: str, pins: list[str]) -> None:
        self.variant = PROGRAM_NAMES[program_name]
        for pin in pins:
            function, program_type, attach_type = HOOKS[pin]
            code = b"".join(
                bpf.map_fd_instruction(bytes.fromhex(word), self._maps[name]) if name else bytes.fromhex(word)
                for word, _, name in (entry.partition(":") for entry in VARIANTS[self.variant][function].split())
            )
            self._programs[pin] = bpf.prog_load(program_name, program_type, attach_type, code)

    @classmethod
    def attached(cls, config: Config) -> Guard | None:
        """This release's guard, if the kernel says that all of it is attached where it should be."""
        if list(filter(os.path.exists, (*HOOKS, DRAFT_PIN))) != _pins(config):
            return None
        guard, map_ids = cls(), set[int]()
        try:
            if all(guard._open(pin, config["attach_cgroup"], map_ids) for pin in _pins(config)):
                maps = list(map(bpf.map_get_fd_by_id, map_ids))
                guard._maps = {bpf.map_name(descriptor): descriptor for descriptor in maps}
                # Or else a swap was cut short, and the programs differ in their maps.
                if len(guard._maps) == len(maps):
                    return guard
                guard._maps = {str(descriptor): descriptor for descriptor in maps}  # So that all are closed.
        except (OSError, BenchleaseError):
            pass
        guard.close()
        return None

    def _open(self, pin: str, to_cgroup: str, map_ids: set[int]) -> bool:
        link = bpf.obj_get(pin)
        try:
            program_id, cgroup_id = bpf.cgroup_link_info(link)
            self._programs[pin] = bpf.prog_get_fd_by_id(program_id)
        finally:
            os.close(link)
        name, used = bpf.prog_info(self._programs[pin])
        map_ids.update(used)
        self.variant = PROGRAM_NAMES.get(name, "")
        return bool(self.variant) and cgroup_id == cgroup.id_of(cgroup.mount_point() + to_cgroup)

    def is_same_as(self, other: Guard) -> bool:
        return bpf.prog_info(self._programs[locations.GUARD_PIN]) == bpf.prog_info(other._programs[locations.GUARD_PIN])

    def attach(self, to_cgroup: str) -> None:
        """Take the place of any other guard. Both apply for a moment, so there is no gap."""
        try:
            os.makedirs(cgroup.mount_point() + to_cgroup, exist_ok=True)  # At boot, systemd has yet to make it.
            for pin in HOOKS:
                if pin in self._programs:
                    self._link(pin, cgroup.mount_point() + to_cgroup)
                else:
                    _remove_link(pin)
        except OSError as error:
            raise unavailable(f"it can't be attached and pinned at {locations.GUARD_PIN} ({error.strerror})") from None

    def _link(self, pin: str, directory: str) -> None:
        descriptors = [os.open(directory, os.O_RDONLY)]
        try:
            descriptors.append(bpf.link_create(self._programs[pin], descriptors[0], HOOKS[pin][2]))
            _remove_link(DRAFT_PIN)
            bpf.obj_pin(descriptors[1], DRAFT_PIN)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        _remove_link(pin)
        os.rename(DRAFT_PIN, pin)

    def enforce(self, holders: dict[Node, int], members: list[tuple[int, int]]) -> None:
        """Make the maps say which lease holds each node, and which cgroups belong to each. The oldest come first."""
        self.overflow = ""
        self._fill("members", {struct.pack("=QQ", *member): b"\1" for member in members})
        self._fill("nodes", _node_entries(holders))

    def close_free(self, nodes: list[Node]) -> None:
        """To everyone. Those that a lease holds stay as they are."""
        held = {key: lease for key, lease in self._items("nodes").items() if lease != struct.pack("=Q", UNLEASED)}
        self._fill("nodes", {**held, **_node_entries(dict.fromkeys(nodes, NOBODY)), **held})

    def set_addresses(self, network_cookie: int | None, addresses: set[bytes]) -> None:
        """Those on which the ports are the bench's."""
        keys = [struct.pack("=Q16x", network_cookie or FIRST_NETWORK), *(bytes(8) + address for address in addresses)]
        self._fill("addresses", dict.fromkeys(keys, b"\1"))

    def denials(self) -> list[Denial]:
        return [Denial(key, value) for key, value in self._items("denials").items()]

    def _items(self, name: str) -> dict[bytes, bytes]:
        _, key_size, value_size, entries, _ = program.MAPS[name]
        return bpf.map_items(self._maps[name], key_size, value_size, entries)

    def _fill(self, name: str, wanted: dict[bytes, bytes]) -> None:
        present, room = self._written.pop(name) if name in self._written else self._items(name), program.MAPS[name][3]
        if len(wanted) > room:
            self.overflow = f"{len(wanted)} {name}, and has room for {room}"
            wanted = dict(list(wanted.items())[:room])
        if stale := present.keys() - wanted.keys():
            bpf.map_delete(self._maps[name], stale)
        if new := wanted.items() - present.items():
            bpf.map_update(self._maps[name], dict(new))
        self._written[name] = wanted

    def close(self) -> None:
        for descriptor in (*self._programs.values(), *self._maps.values()):
            os.close(descriptor)
        self._programs, self._maps = {}, {}


def detach() -> None:
    for pin in (DRAFT_PIN, *HOOKS):
        _remove_link(pin)


def unavailable(reason: str) -> BenchleaseError:
    return BenchleaseError(
        "guard_unavailable",
        f"the guard is off: {reason}",
        f"{NEEDS} With require_kernel: false, leases are advisory instead.",
    )


def _remove_link(pin: str) -> None:
    if os.path.exists(pin):
        link = bpf.obj_get(pin)
        # Unlinking alone would detach it only some time later.
        bpf.link_detach(link)
        os.close(link)
        os.unlink(pin)
