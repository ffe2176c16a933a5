"""The eBPF guard: load it, attach it to a cgroup, and find it again.

Only the links are pinned. The programs and their maps are reached through them, so they are always the ones in force.
"""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ..config import locations
from ..config.target_settings import private_ports_of
from ..errors import BenchleaseError, printable
from ..kernel import bpf, cgroup, clock, network
from . import program

if TYPE_CHECKING:
    from ..config.stored import Config
    from ..rules.targets import Node

# By preference. A program's name says which release and which variant it is.
VARIANTS = {"full": program.FULL, "basic": program.BASIC}
PROGRAM_NAMES = {f"lease_{program.SOURCE_SHA256[:8]}{variant[0]}": variant for variant in VARIANTS}
SOCK_ADDR = bpf.BPF_PROG_TYPE_CGROUP_SOCK_ADDR
# By pin: the function, its type, and where it is attached. A bench gets only those that its targets need.
DEVICE_HOOKS = {locations.GUARD_PIN: ("device", bpf.BPF_PROG_TYPE_CGROUP_DEVICE, bpf.BPF_CGROUP_DEVICE)}
PORT_HOOKS = {
    f"{locations.GUARD_PIN}_connect4": ("connect4", SOCK_ADDR, bpf.BPF_CGROUP_INET4_CONNECT),
    f"{locations.GUARD_PIN}_connect6": ("connect6", SOCK_ADDR, bpf.BPF_CGROUP_INET6_CONNECT),
    f"{locations.GUARD_PIN}_bind4": ("bind", SOCK_ADDR, bpf.BPF_CGROUP_INET4_BIND),
    f"{locations.GUARD_PIN}_bind6": ("bind", SOCK_ADDR, bpf.BPF_CGROUP_INET6_BIND),
}
ARRIVAL_PIN = f"{locations.GUARD_PIN}_arrive"  # Its program is attached to the bench's network, not to the cgroup.
PRIVATE_PORT_HOOKS = {
    ARRIVAL_PIN: ("arrive", bpf.BPF_PROG_TYPE_SK_LOOKUP, bpf.BPF_SK_LOOKUP),
    f"{locations.GUARD_PIN}_sockname4": ("name4", SOCK_ADDR, bpf.BPF_CGROUP_INET4_GETSOCKNAME),
    f"{locations.GUARD_PIN}_sockname6": ("name6", SOCK_ADDR, bpf.BPF_CGROUP_INET6_GETSOCKNAME),
    f"{locations.GUARD_PIN}_peername4": ("name4", SOCK_ADDR, bpf.BPF_CGROUP_INET4_GETPEERNAME),
    f"{locations.GUARD_PIN}_peername6": ("name6", SOCK_ADDR, bpf.BPF_CGROUP_INET6_GETPEERNAME),
}
HOOKS = {**DEVICE_HOOKS, **PRIVATE_PORT_HOOKS, **PORT_HOOKS}  # Binds last: no port moves before the rest is in place.
HANDED_ON = ("spares", "origins")  # These maps say where leases' servers listen, which nothing else records.
NEEDS = "It needs Linux 5.10 or later, cgroup v2 and a bpffs at /sys/fs/bpf."
DRAFT_PIN = f"{locations.GUARD_PIN}_new"
# In place of a lease's id. See bpf/guard.c for the first two; the last is the holder of a node that admits nobody.
EXEMPT, UNLEASED, NOBODY = 0, 2**64 - 2, 2**64 - 1
FIRST_NETWORK = 2**64 - 1
NODE_TYPES = (bpf.BPF_DEVCG_DEV_CHAR, bpf.BPF_DEVCG_DEV_BLOCK, 3)  # By a node's kind.
# As in bpf/guard.c.
ORDINARY, PRIVATE, SPARE, NO_SPARE = range(4)
SPARE_PORTS = range(62200, 63200)
MAX_NESTING = 8
LATEST = 0


class Denial:
    def __init__(self, key: bytes, value: bytes) -> None:
        kind, major, minor, self.uid, self.cgroup_id, self.lease_id, name = struct.unpack("=4IQQ16s", key)
        nanoseconds, self.count, self.pid = struct.unpack("=QII", value)
        is_port = kind == NODE_TYPES[-1]
        self.node: Node = NODE_TYPES.index(kind), major, 0 if is_port else minor
        self.role: int = minor if is_port else ORDINARY
        self.name = printable(os.fsdecode(name.partition(b"\0")[0]))
        self.time = clock.boot_time() + nanoseconds / 1e9


def _pins(config: Config) -> list[str]:
    targets = config["targets"].values()
    if any(map(private_ports_of, targets)):
        return list(HOOKS)
    return [*DEVICE_HOOKS, *(PORT_HOOKS if any(target["ports"] for target in targets) else ())]


def _pinned() -> set[str]:
    directory = os.path.dirname(locations.GUARD_PIN)
    try:
        return {f"{directory}/{name}" for name in os.listdir(directory)} & {*HOOKS, DRAFT_PIN}
    except OSError:
        return set()


def _link_info(pin: str) -> tuple[int, int]:
    """The program's id, and the inode of what it is attached to."""
    link = bpf.obj_get(pin)
    try:
        return (bpf.netns_link_info if pin == ARRIVAL_PIN else bpf.cgroup_link_info)(link)
    finally:
        os.close(link)


def _attached_programs(config: Config, pins: list[str]) -> dict[str, int] | None:
    """By pin, the program's id, if just these are pinned and each is attached where it should be."""
    if _pinned() != set(pins):
        return None
    try:
        links = {pin: _link_info(pin) for pin in pins}
        cgroup_id = cgroup.id_of(cgroup.mount_point() + config["attach_cgroup"])
        for pin, (_, inode) in links.items():
            if inode != (os.stat(network.NAMESPACE).st_ino if pin == ARRIVAL_PIN else cgroup_id):
                return None
    except (OSError, BenchleaseError):
        return None
    return {pin: program_id for pin, (program_id, _) in links.items()}


def _maps_of(program_ids: Iterable[int]) -> list[tuple[str, int]]:
    """The name of each, and a new descriptor."""
    map_ids = {map_id for program_id in program_ids for map_id in _program_info(program_id)[1]}
    return [(bpf.map_name(descriptor), descriptor) for descriptor in map(bpf.map_get_fd_by_id, map_ids)]


def _program_info(program_id: int) -> tuple[str, list[int]]:
    descriptor = bpf.prog_get_fd_by_id(program_id)
    try:
        return bpf.prog_info(descriptor)
    finally:
        os.close(descriptor)


def _left_in_kernel() -> dict[str, int]:
    """The maps to hand on, from whichever guard is pinned."""
    for pin in PORT_HOOKS:
        with suppress(OSError):
            kept = {}
            for name, descriptor in _maps_of([_link_info(pin)[0]]):
                if name in HANDED_ON and bpf.map_shape(descriptor) == program.MAPS[name]:
                    kept[name] = descriptor
                else:
                    os.close(descriptor)
            if kept:
                return kept
    return {}


def _node_entries(holders: dict[Node, int]) -> dict[bytes, bytes]:
    return {struct.pack("=III", NODE_TYPES[n[0]], *n[1:]): struct.pack("=Q", lease) for n, lease in holders.items()}


class Guard:
    def __init__(self) -> None:
        self.variant = ""
        self.overflow = ""  # What didn't fit into a map.
        self._pins: list[str] = []
        self._config: Config | None = None  # The last one that was seen to need just those pins.
        self._programs: dict[str, int] = {}  # By pin, until they are attached.
        self._program_ids: dict[str, int] = {}  # By pin, from then on.
        self._maps: dict[str, int] = {}
        self._written: dict[str, dict[bytes, bytes]] = {}  # By map. Reading one back takes two calls for each entry.

    @property
    def has_ports(self) -> bool:
        return len(self._pins) > len(DEVICE_HOOKS)

    @property
    def has_private_ports(self) -> bool:
        return ARRIVAL_PIN in self._pins

    @classmethod
    def load(cls, config: Config, last: Guard | None = None) -> Guard:
        """A new guard, attached to nothing. It is the best variant that the kernel takes.

        Its maps are empty, but for those that it takes over from the pinned guard, or else from `last`.
        """
        guard, (best, fallback) = cls(), PROGRAM_NAMES
        guard._pins = _pins(config)
        try:
            bpf.lift_memory_limit()
            if guard.has_private_ports:
                known = last._maps if last else {}
                guard._maps = _left_in_kernel() or {name: os.dup(known[name]) for name in HANDED_ON if name in known}
            for name in program.MAPS.keys() - guard._maps.keys():
                guard._maps[name] = bpf.map_create(name, *program.MAPS[name])
            try:
                guard._load_programs(best)
            except OSError as refusal:
                if refusal.errno != errno.EINVAL:  # Which is the verifier's word for a helper that it doesn't have.
                    raise
                guard._load_programs(fallback)
        except OSError as error:
            guard.close()
            raise unavailable(f"Linux {os.uname().release} refuses to load it ({error.strerror})") from None
        return guard

    def _load_programs(self, program_name: str) -> None:
        self.variant = PROGRAM_NAMES[program_name]
        for pin in self._pins:
            function, program_type, attach_type = HOOKS[pin]
            code = b"".join(
                bpf.map_fd_instruction(bytes.fromhex(word), self._maps[name]) if name else bytes.fromhex(word)
                for word, _, name in (entry.partition(":") for entry in VARIANTS[self.variant][function].split())
            )
            self._programs[pin] = bpf.prog_load(program_name, program_type, attach_type, code)

    @classmethod
    def attached(cls, config: Config) -> Guard | None:
        """This release's guard, if the kernel says that all of it is attached where it should be."""
        guard = cls()
        guard._pins = _pins(config)
        guard._program_ids = _attached_programs(config, guard._pins) or {}
        try:
            names = {_program_info(program_id)[0] for program_id in guard._program_ids.values()}
            if len(names) != 1 or not names <= PROGRAM_NAMES.keys():
                return None
            maps = _maps_of(guard._program_ids.values())
        except OSError:
            return None
        guard.variant, guard._maps = PROGRAM_NAMES[names.pop()], dict(maps)
        if len(guard._maps) == len(maps):
            return guard
        for _, descriptor in maps:  # A swap was cut short, and the programs differ in their maps.
            os.close(descriptor)
        return None

    def is_in_place(self, config: Config) -> bool:
        """Whether the kernel says that this very guard is still attached, and the bench needs no other."""
        if config is not self._config and _pins(config) != self._pins:
            return False
        self._config = config
        return _attached_programs(config, self._pins) == self._program_ids

    def attach(self, to_cgroup: str) -> None:
        """Take the place of any other guard. Both apply for a moment, so there is no gap."""
        try:
            os.makedirs(cgroup.mount_point() + to_cgroup, exist_ok=True)  # At boot, systemd has yet to make it.
            for pin in HOOKS:
                if pin in self._programs:
                    self._link(pin, network.NAMESPACE if pin == ARRIVAL_PIN else cgroup.mount_point() + to_cgroup)
                else:
                    _remove_link(pin)
        except OSError as error:
            raise unavailable(f"it can't be attached and pinned at {locations.GUARD_PIN} ({error.strerror})") from None

    def _link(self, pin: str, target: str) -> None:
        descriptors = [os.open(target, os.O_RDONLY)]
        try:
            descriptors.append(bpf.link_create(self._programs[pin], descriptors[0], HOOKS[pin][2]))
            _remove_link(DRAFT_PIN)
            bpf.obj_pin(descriptors[1], DRAFT_PIN)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        _remove_link(pin)
        os.rename(DRAFT_PIN, pin)
        self._program_ids[pin] = _link_info(pin)[0]
        os.close(self._programs.pop(pin))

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

    def set_roles(self, private: Iterable[int], spare: Iterable[int]) -> None:
        """Of all other ports, ORDINARY."""
        roles = bytearray(1 << 16)
        for role, ports in ((SPARE, spare), (PRIVATE, private)):
            for port in ports:
                roles[port] = role
        bpf.map_update(self._maps["roles"], {bytes(4): bytes(roles)})

    def set_private_ports(self, ports: Mapping[int, tuple[int, ...]], homes: Mapping[int, Sequence[int]]) -> None:
        """Each lease's private ports, and each cgroup's leases with the innermost first. The oldest come first."""
        lists = {one: struct.pack("=q", hash(one)) for one in dict.fromkeys(ports.values())}
        self._fill("listed_ports", {key + struct.pack("=Q", port): b"\1" for one, key in lists.items() for port in one})
        self._fill("port_lists", {struct.pack("=Q", lease): lists[one] for lease, one in ports.items()})
        pack, padding = struct.Struct(f"={MAX_NESTING}Q").pack, [0] * MAX_NESTING
        self._fill("homes", {struct.pack("=Q", x): pack(*[*ids, *padding][:MAX_NESTING]) for x, ids in homes.items()})

    def moved_ports(self) -> dict[int, tuple[int, int]]:
        """For each spare port in use, the lease and the port that it has bound."""
        items = self._items("origins").items() if self.has_private_ports else ()
        return {struct.unpack("=I", spare)[0]: struct.unpack("=QQ", origin) for spare, origin in items}

    def free_spare(self, spare: int, lease: int, port: int) -> None:
        with suppress(FileNotFoundError):  # The last keeper got this far.
            bpf.map_delete(self._maps["spares"], {struct.pack("=QQ", lease, port)})
        bpf.map_delete(self._maps["origins"], {struct.pack("=I", spare)})

    def set_latest(self, spares: Mapping[int, int]) -> None:
        """By private port, the spare port whose lease is named when an outsider is refused. Others stay as they are."""
        entries = {struct.pack("=QQ", LATEST, port): struct.pack("=I", spare) for port, spare in spares.items()}
        if entries:
            bpf.map_update(self._maps["spares"], entries)

    def forget_latest(self, ports: Iterable[int]) -> None:
        for port in ports:
            with suppress(FileNotFoundError):
                bpf.map_delete(self._maps["spares"], {struct.pack("=QQ", LATEST, port)})

    def denials(self) -> list[Denial]:
        return [Denial(key, value) for key, value in self._items("denials").items()]

    def opened_at(self, lease_id: int) -> float:
        """When the lease last opened its hardware, in seconds after boot; 0 if it never has."""
        found = bpf.map_lookup(self._maps["opens"], struct.pack("=Q", lease_id), 8) or bytes(8)
        return float(struct.unpack("=Q", found)[0] / 1e9)

    def _items(self, name: str) -> dict[bytes, bytes]:
        _, key_size, value_size, entries, _ = program.MAPS[name]
        return bpf.map_items(self._maps[name], key_size, value_size, entries)

    def _fill(self, name: str, wanted: dict[bytes, bytes]) -> None:
        present, room = self._written.pop(name) if name in self._written else self._items(name), program.MAPS[name][3]
        if len(wanted) > room:
            self.overflow = self.overflow or f"{len(wanted)} {name}, and has room for {room}"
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
