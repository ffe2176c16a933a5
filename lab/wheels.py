"""Python packages for a bench, which has no route out."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .bench import Bench
from .host import CHECKOUT, run


def upload(bench: Bench, source: Path, destination: str, *names: str) -> None:
    """Those of the directory's entries, or all."""
    packing = ["tar", "-C", str(source), "--exclude=__pycache__", "--owner=0", "--group=0", "--mode=a+rX", "-c"]
    archive = subprocess.check_output([*packing, *(names or ["."])])
    subprocess.run(bench.ssh_command(f"mkdir -p {destination} && tar -C {destination} -x"), input=archive, check=True)


def install(bench: Bench, venv: str, group: str) -> None:
    """A dependency group of pyproject.toml, into a new virtual environment on the bench."""
    version = bench.run("python3 -c 'import platform; print(platform.python_version())'").stdout.strip()
    with tempfile.TemporaryDirectory() as wheels:
        for_bench = ["--python-version", version, "--only-binary", ":all:", "--dest", wheels]
        run(sys.executable, "-m", "pip", "download", "--group", f"{CHECKOUT}/pyproject.toml:{group}", *for_bench)
        upload(bench, Path(wheels), f"{venv}.wheels")
    bench.run(f"python3 -m venv {venv} && {venv}/bin/pip install --no-index {venv}.wheels/*.whl")
