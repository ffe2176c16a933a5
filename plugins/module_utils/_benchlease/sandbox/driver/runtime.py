"""A minimal copy of this host's Python with the supervisor in it, which runs in any image, even one with no libc."""

from __future__ import annotations

import importlib.util
import json
import marshal
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from ...errors import BenchleaseError
from ..launch import ENVIRONMENT, PYTHON_OPTIONS
from .runtime_digest import supervisors_sources

STDLIB = f"{sys.platlibdir}/python{sys.version_info.major}.{sys.version_info.minor}{'t' if 't' in sys.abiflags else ''}"
# Imports all that the supervisor may, then lists the files that this took.
SURVEY = """
import sys
sys.path += sys.argv[1:]
import _benchlease.sandbox.supervisor.start, _benchlease.sandbox.supervisor.visit
import _benchlease.cdi.registry, difflib, json
modules = [module for module in sys.modules.values() if getattr(module, "__file__", None)]
json.dump({module.__spec__.name: module.__file__ for module in modules}, sys.stdout)
"""
PRELOAD_FILE = b"/etc/ld.so.preload\0"
PT_DYNAMIC, DT_RPATH, DT_RUNPATH = 2, 15, 29
# By ELF class: where the segment table is and its size; a segment's type, place and size; a dynamic entry.
ELF_LAYOUTS = {1: ("=28xI10xHH", "=II8xI", "=ii"), 2: ("=32xQ14xHH", "=I4xQ16xQ", "=qq")}


def files() -> dict[str, bytes]:
    """With byte code in place of source, since the volume is read-only."""
    modules = _survey()
    extensions = [path for path, _ in modules.values() if path.endswith(".so")]
    found = {
        "bin/python3": Path(sys.executable).read_bytes(),
        # Without this landmark, Python would look for extensions in the image.
        f"{STDLIB}/lib-dynload/.keep": b"",
        **{f"{STDLIB}/{name}": content for name, (_, content) in modules.items()},
        **_libraries([sys.executable, *extensions]),
    }
    return dict(_prepared(name, content) for name, content in found.items())


def _prepared(name: str, content: bytes) -> tuple[str, bytes]:
    if content.startswith(b"\x7fELF"):
        return name, _without_rpath(content)
    if not name.endswith(".py"):
        return name, content
    code = compile(content, name, "exec", dont_inherit=True, optimize=2)
    return f"{name}c", importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def _without_rpath(content: bytes) -> bytes:
    """An RPATH is searched ahead of our libraries, and in the image. As a RUNPATH it comes after them."""
    header, segment, entry = ELF_LAYOUTS[content[4]]
    table, entry_size, count = struct.unpack_from(header, content)
    code = bytearray(content)
    for index in range(count):
        kind, start, size = struct.unpack_from(segment, content, table + index * entry_size)
        for place in range(start, start + size, struct.calcsize(entry)) if kind == PT_DYNAMIC else ():
            tag, value = struct.unpack_from(entry, content, place)
            if tag == DT_RPATH:
                struct.pack_into(entry, code, place, DT_RUNPATH, value)
    return bytes(code)


def _output(argv: list[str], environment: dict[str, str]) -> str:
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise _unusable(done.stderr.strip().rpartition("\n")[2])
    return done.stdout


def _unusable(problem: str) -> BenchleaseError:
    return BenchleaseError(
        "runtime_unavailable",
        f"{sys.executable} can't be copied for the supervisor: {problem}",
        "Point ansible_python_interpreter at a glibc distribution's own Python, with PyYAML and its libyaml extension.",
    )


def _survey() -> dict[str, tuple[str, bytes]]:
    """By its place in the copy, each module's file here and its content."""
    import yaml

    with tempfile.TemporaryDirectory() as scratch:
        for name, content in supervisors_sources().items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        command = [sys.executable, "-B", *PYTHON_OPTIONS, SURVEY, scratch, str(Path(yaml.__file__).parents[1])]
        modules = {}
        for module, path in json.loads(_output(command, ENVIRONMENT)).items():
            file = os.path.basename(path)
            package = module.split(".") if file.startswith("__init__.") else module.split(".")[:-1]
            modules["/".join([*package, file])] = path, Path(path).read_bytes()
        return modules


def _libraries(programs: list[str]) -> dict[str, bytes]:
    listing = _output(["ldd", *programs], {"PATH": os.defpath, **ENVIRONMENT})
    named = dict(re.findall(r"^\t(\S+) => (/.*) \(0x", listing, re.MULTILINE))
    loader = re.search(r"^\t(/\S+) (?:=> .* )?\(0x", listing, re.MULTILINE)
    if not loader or PRELOAD_FILE not in (code := Path(loader[1]).read_bytes()):
        raise _unusable("it doesn't use glibc's loader")
    return {
        # The loader would obey the image's preload file. No image can have one under /proc.
        "loader": code.replace(PRELOAD_FILE, b"/proc/no-preload".ljust(len(PRELOAD_FILE), b"\0")),
        **{f"libraries/{os.path.basename(name)}": Path(path).read_bytes() for name, path in named.items()},
    }
