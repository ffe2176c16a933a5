"""The machine that the lab runs on: where it keeps things, and how it runs programs."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

LAB_SOURCE = Path(__file__).resolve().parent
CHECKOUT = LAB_SOURCE.parent
# The command on this machine, which may have no /usr/bin/python3.
COMMAND = (sys.executable, "-IS", CHECKOUT / "bin/benchlease")
CACHE = Path(os.environ.get("BENCHLEASE_LAB_CACHE", "/var/cache/benchlease-lab"))
BENCHES = CACHE / "benches"


class LabError(Exception):
    pass


def architecture() -> str:
    """Debian's name for this machine's architecture."""
    try:
        return {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    except KeyError:
        raise LabError(f"the lab runs on x86-64 and arm64, not on {platform.machine()}") from None


def prepare_cache() -> None:
    if os.geteuid() != 0:
        raise LabError("the lab needs root, to build its image and make namespaces")
    # The image holds set-uid programs and the benches' ssh key.
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    BENCHES.mkdir(mode=0o700, exist_ok=True)


def progress(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def run(*argv: str | Path) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"{argv[0]} exited {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60, logs: Path | None = None) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            tails = [path.read_text(errors="replace")[-2000:] for path in logs.glob("*.log")] if logs else []
            raise LabError("\n".join([f"waited {seconds:g} s for {what}", *tails]))
        time.sleep(0.05)
