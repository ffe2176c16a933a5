"""A minimal copy of this host's Python with the supervisor in it, which runs in any image, even one with no libc."""

from __future__ import annotations

import importlib.util
import json
import marshal
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import sources
from ..errors import BenchleaseError

STDLIB = f"{sys.platlibdir}/python{sys.version_info.major}.{sys.version_info.minor}{'t' if 't' in sys.abiflags else ''}"
PYTHON_OPTIONS = ["-I", "-S", "-X", "utf8", "-c"]
# With any other locale, the C library would load the image's locale data and converters.
ENVIRONMENT = {"LC_ALL": "C"}
START = "from _benchlease.sandbox.supervisor import main; raise SystemExit(main())"
# Imports all that the supervisor may, then lists the files that this took.
SURVEY = """
import sys
sys.path += sys.argv[1:]
import _benchlease.sandbox.supervisor, _benchlease.cdi.registry, difflib, json
modules = [module for module in sys.modules.values() if getattr(module, "__file__", None)]
json.dump({module.__spec__.name: module.__file__ for module in modules}, sys.stdout)
"""
PRELOAD_FILE = b"/etc/ld.so.preload\0"


def entrypoint(mount_point: str) -> list[str]:
    loader = [f"{mount_point}/loader", "--inhibit-cache", "--library-path", f"{mount_point}/libraries"]
    return [*loader, f"{mount_point}/bin/python3", *PYTHON_OPTIONS, START]


class Runtime:
    def __init__(self) -> None:
        modules = _survey()
        extensions = [path for path, _ in modules.values() if path.endswith(".so")]
        self._files = {
            "bin/python3": Path(sys.executable).read_bytes(),
            # Without this landmark, Python would look for extensions in the image.
            f"{STDLIB}/lib-dynload/.keep": b"",
            **{f"{STDLIB}/{name}": content for name, (_, content) in modules.items()},
            **_libraries([sys.executable, *extensions]),
        }
        self.digest = sources.digest(self._files)

    def files(self) -> dict[str, bytes]:
        """With byte code in place of source, since the volume is read-only."""
        return dict(_compiled(name, content) for name, content in self._files.items())


def _compiled(name: str, content: bytes) -> tuple[str, bytes]:
    if not name.endswith(".py"):
        return name, content
    code = compile(content, name, "exec", dont_inherit=True, optimize=2)
    return f"{name}c", importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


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
        for name, content in sources.read().items():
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
