"""How the runtime's copy of Python is started in a container."""

from __future__ import annotations

# Nobody in the container can list this directory of the volume. The copy is below it, under a random name. Before a
# restart, a workload can steer a mount of its own over the volume, but can't put a program at that name.
PRIVATE = "private"
PYTHON_OPTIONS = ["-I", "-S", "-X", "utf8", "-c"]
# With any other locale, the C library would load the image's locale data and converters.
ENVIRONMENT = {"LC_ALL": "C"}
START = "_benchlease.sandbox.supervisor.start"


def command(directory: str, module: str = START) -> list[str]:
    """The words that run the `main` of a module, with the copy of Python in this directory."""
    loader = [f"{directory}/loader", "--inhibit-cache", "--library-path", f"{directory}/libraries"]
    # Collecting garbage would only slow a process that is about to exec.
    start = f"import gc; gc.disable(); from {module} import main; raise SystemExit(main())"
    return [*loader, f"{directory}/bin/python3", *PYTHON_OPTIONS, start]


def visit_module(arguments: list[str]) -> str:
    """The module that serves an exec. In the container's own copy of the code, it is beside the one that it started."""
    started = " ".join(arguments).partition("; from ")[2].partition(" ")[0]
    return f"{started.rpartition('.')[0]}.visit"
