"""Compile guard.c into the Python file that benches load.

Needs root, since BCC creates the maps, and Debian's python3-bpfcc and kernel headers. Attaches nothing.
"""

import hashlib
import os
import re
import shutil
import struct
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().with_name("guard.c")
GENERATED = SOURCE.parent.parent / "plugins/module_utils/_benchlease/guard/program.py"
LD_IMM64 = 0x18
LINE_LENGTH = 108
BPF_PSEUDO_MAP_FD = 1


def generate() -> str:
    with tempfile.TemporaryDirectory() as headers:
        _merge_headers(Path(headers))
        os.environ["BCC_KERNEL_SOURCE"] = headers
        (maps, full), (_, basic) = _compile("-DHAS_TASK_HELPERS"), _compile()
    return (
        '"""Generated from bpf/guard.c by bpf/compile.py. Do not edit."""\n\n'
        f'SOURCE_SHA256 = "{hashlib.sha256(SOURCE.read_bytes()).hexdigest()}"\n\n'
        "# Type, key size, value size, entries and flags.\n"
        f"MAPS = {{\n{maps}}}\n\n"
        "# By function, each instruction, and after a colon the map whose descriptor the loader puts into it.\n"
        f"FULL = {{\n{full}}}\n\n"
        "# Without HAS_TASK_HELPERS.\n"
        f"BASIC = {{\n{basic}}}\n"
    )


def _compile(*flags: str) -> tuple[str, str]:
    """The lines of the maps, and those of the functions."""
    from bcc import BPF

    module = BPF(text=SOURCE.read_bytes(), cflags=list(flags))
    tables = {name: module[name.encode()] for name in sorted(set(re.findall(r"(\w+)\.lookup\(", SOURCE.read_text())))}
    maps = [
        f'    "{name}": ({t.ttype}, {len(bytes(t.Key()))}, {len(bytes(t.Leaf()))}, {t.max_entries}, {t.flags}),\n'
        for name, t in tables.items()
    ]
    names = {table.map_fd: name for name, table in tables.items()}
    functions = [
        f'    "{name}": (\n{_instructions(module, name.encode(), names)}    ),\n'
        for name in re.findall(r"^int (\w+)\(", SOURCE.read_text(), re.MULTILINE)
    ]
    return "".join(maps), "".join(functions)


def _instructions(module: Any, function: bytes, map_names: dict[int, str]) -> str:
    """As one string with long lines, since Ansible parses the file for each task that ships it."""
    code, words, offset = module.dump_func(function), [], 0
    while offset < len(code):
        opcode, registers, _, immediate = struct.unpack_from("<BBhi", code, offset)
        word = code[offset : (offset := offset + (16 if opcode == LD_IMM64 else 8))].hex()
        is_map = opcode == LD_IMM64 and registers >> 4 == BPF_PSEUDO_MAP_FD
        words.append(f"{word[:8]}:{map_names[immediate]}" if is_map else word)
    return "".join(f'        "{line} "\n' for line in textwrap.wrap(" ".join(words), LINE_LENGTH))


def _merge_headers(into: Path) -> None:
    """Debian ships a kernel's headers in two halves. Any version will do: the guard uses only stable interfaces."""
    builds = sorted(Path("/lib/modules").glob("*/build"))
    if not builds:
        sys.exit("No kernel headers: apt-get install linux-headers-$(dpkg --print-architecture)")
    for half in (builds[-1].with_name("source"), builds[-1]):
        for part in ("include", "arch"):
            if (half / part).is_dir():
                shutil.copytree(half / part, into / part, dirs_exist_ok=True, ignore_dangling_symlinks=True)


if __name__ == "__main__":
    GENERATED.write_text(generate())
    print(f"Wrote {GENERATED}")
