"""bpf(2). Each `struct` format is the leading part of the matching member of `union bpf_attr`."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from . import libc

SYS_BPF = {"x86_64": 321, "aarch64": 280, "riscv64": 280}

BPF_MAP_CREATE = 0
BPF_MAP_LOOKUP_ELEM = 1
BPF_MAP_GET_NEXT_KEY = 4
BPF_PROG_LOAD = 5
BPF_OBJ_PIN = 6
BPF_OBJ_GET = 7
BPF_PROG_GET_FD_BY_ID = 13
BPF_MAP_GET_FD_BY_ID = 14
BPF_OBJ_GET_INFO_BY_FD = 15
BPF_MAP_UPDATE_BATCH = 26
BPF_MAP_DELETE_BATCH = 27
BPF_LINK_CREATE = 28
BPF_LINK_DETACH = 34

BPF_PROG_TYPE_CGROUP_DEVICE = 15
BPF_PROG_TYPE_CGROUP_SOCK_ADDR = 18
BPF_PROG_TYPE_SK_LOOKUP = 30
BPF_CGROUP_DEVICE = 6
BPF_CGROUP_INET4_BIND = 8
BPF_CGROUP_INET6_BIND = 9
BPF_CGROUP_INET4_CONNECT = 10
BPF_CGROUP_INET6_CONNECT = 11
BPF_CGROUP_INET4_GETPEERNAME = 29
BPF_CGROUP_INET6_GETPEERNAME = 30
BPF_CGROUP_INET4_GETSOCKNAME = 31
BPF_CGROUP_INET6_GETSOCKNAME = 32
BPF_SK_LOOKUP = 36
BPF_DEVCG_DEV_BLOCK = 1
BPF_DEVCG_DEV_CHAR = 2
BPF_PSEUDO_MAP_FD = 1
MAX_USED_MAPS = 64
LOAD_ATTEMPTS = 5

_buffer = ctypes.create_string_buffer
# For a 32-bit system, as Raspberry Pi OS can be, a 64-bit kernel has other calls at these numbers.
_NUMBER = SYS_BPF.get(os.uname().machine) if struct.calcsize("P") == 8 else None


def _bpf(command: int, layout: str, *fields: object) -> int:
    if _NUMBER is None:
        raise OSError(errno.ENOSYS, f"it needs a 64-bit system on {', '.join(SYS_BPF)}")
    attr = struct.pack(layout, *[ctypes.addressof(f) if isinstance(f, ctypes.Array) else f for f in fields])
    return libc.call("syscall", _NUMBER, command, _buffer(attr), len(attr))


def map_create(name: str, map_type: int, key_size: int, value_size: int, max_entries: int, flags: int) -> int:
    return _bpf(BPF_MAP_CREATE, "=5I8x16s", map_type, key_size, value_size, max_entries, flags, name.encode())


def map_update(map_fd: int, items: dict[bytes, bytes]) -> None:
    keys, values = _buffer(b"".join(items)), _buffer(b"".join(items.values()))
    _bpf(BPF_MAP_UPDATE_BATCH, "=16xQQII", keys, values, len(items), map_fd)


def map_delete(map_fd: int, keys: set[bytes]) -> None:
    _bpf(BPF_MAP_DELETE_BATCH, "=16xQ8xII", _buffer(b"".join(keys)), len(keys), map_fd)


def map_lookup(map_fd: int, key: bytes, value_size: int) -> bytes | None:
    value = _buffer(value_size)
    try:
        _bpf(BPF_MAP_LOOKUP_ELEM, "=I4xQQ", map_fd, _buffer(key), value)
    except FileNotFoundError:
        return None
    return value.raw


def map_items(map_fd: int, key_size: int, value_size: int, most: int) -> dict[bytes, bytes]:
    """`most` bounds the walk, which starts over whenever a program has just evicted the current key."""
    items: dict[bytes, bytes] = {}
    key, value = _buffer(key_size), _buffer(value_size)
    for step in range(most):
        try:
            _bpf(BPF_MAP_GET_NEXT_KEY, "=I4xQQ", map_fd, key if step else 0, key)
            _bpf(BPF_MAP_LOOKUP_ELEM, "=I4xQQ", map_fd, key, value)
        except FileNotFoundError:
            break
        items[key.raw] = value.raw
    return items


def lift_memory_limit() -> None:
    """Before Linux 5.11, maps count against the limit on locked memory."""
    import resource

    try:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    except ValueError:  # Not allowed here; the load will tell whether that matters.
        pass


def map_fd_instruction(ld_imm64: bytes, map_fd: int) -> bytes:
    """Point a 64-bit load at a map."""
    return struct.pack("<BBhi8x", ld_imm64[0], ld_imm64[1] & 0x0F | BPF_PSEUDO_MAP_FD << 4, 0, map_fd)


def prog_load(name: str, prog_type: int, attach_type: int, instructions: bytes) -> int:
    code, licence = _buffer(instructions), _buffer(b"GPL v3")
    request = "=IIQQ24x16s4xI", prog_type, len(instructions) // 8, code, licence, name.encode(), attach_type
    for _ in range(LOAD_ATTEMPTS - 1):
        try:
            return _bpf(BPF_PROG_LOAD, *request)
        except BlockingIOError:  # A signal has interrupted the verifier.
            continue
    return _bpf(BPF_PROG_LOAD, *request)


def link_create(prog_fd: int, target_fd: int, attach_type: int) -> int:
    return _bpf(BPF_LINK_CREATE, "=III", prog_fd, target_fd, attach_type)


def link_detach(link_fd: int) -> None:
    _bpf(BPF_LINK_DETACH, "=I", link_fd)


def obj_pin(fd: int, path: str) -> None:
    _bpf(BPF_OBJ_PIN, "=QI", _buffer(os.fsencode(path)), fd)


def obj_get(path: str) -> int:
    return _bpf(BPF_OBJ_GET, "=Q", _buffer(os.fsencode(path)))


def prog_get_fd_by_id(prog_id: int) -> int:
    return _bpf(BPF_PROG_GET_FD_BY_ID, "=I", prog_id)


def map_get_fd_by_id(map_id: int) -> int:
    return _bpf(BPF_MAP_GET_FD_BY_ID, "=I", map_id)


def _info(fd: int, request: bytes) -> bytes:
    info = _buffer(request, len(request))
    _bpf(BPF_OBJ_GET_INFO_BY_FD, "=IIQ", fd, len(request), info)
    return info.raw


def cgroup_link_info(link_fd: int) -> tuple[int, int]:
    """The program's id and the cgroup's, which is 0 once the link is detached."""
    prog_id, cgroup_id = struct.unpack("=8xI4xQ", _info(link_fd, bytes(24)))
    return prog_id, cgroup_id


def netns_link_info(link_fd: int) -> tuple[int, int]:
    """The program's id and the namespace's inode, which is 0 once the link is detached."""
    prog_id, inode = struct.unpack("=8xI4xI4x", _info(link_fd, bytes(24)))
    return prog_id, inode


def map_shape(map_fd: int) -> tuple[int, ...]:
    """As `map_create` takes it."""
    return struct.unpack("=I4x4I", _info(map_fd, bytes(24)))


def map_name(map_fd: int) -> str:
    return _info(map_fd, bytes(40))[24:].rstrip(b"\0").decode()


def prog_info(prog_fd: int) -> tuple[str, list[int]]:
    """The program's name, and its maps' ids."""
    layout = "=52xIQ16s"
    map_ids = (ctypes.c_uint32 * MAX_USED_MAPS)()
    request = struct.pack(layout, MAX_USED_MAPS, ctypes.addressof(map_ids), b"")
    count, _, name = struct.unpack(layout, _info(prog_fd, request))
    return name.rstrip(b"\0").decode(), map_ids[:count]
