"""How the runtime's copy of Python is started in a container."""

from __future__ import annotations

# Nobody in the container can list this directory of the volume. The copy is below it, under a random name. Before a
# restart, a workload can steer a mount of its own over the volume, but can't put a program at that name.
PRIVATE = "private"
PYTHON_OPTIONS = ["-I", "-S", "-X", "utf8", "-c"]
# With any other locale, the C library would load the image's locale data and converters.
ENVIRONMENT = {"LC_ALL": "C"}


def command(directory: str, module: str) -> list[str]:
    loader = [f"{directory}/loader", "--inhibit-cache", "--library-path", f"{directory}/libraries"]
    # Collecting garbage would only slow a process that is about to exec.
    start = f"import gc; gc.disable(); from _benchlease.sandbox.{module} import main; raise SystemExit(main())"
    return [*loader, f"{directory}/bin/python3", *PYTHON_OPTIONS, start]
