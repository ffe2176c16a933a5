"""This machine's Python on a bench, since no distribution in the lab has one as new."""

import importlib.util
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from .bench import Bench
from .host import CHECKOUT, run
from .wheels import upload

LIBRARIES = ("yaml", "jmespath", "docker", "requests", "urllib3", "idna", "certifi", "charset_normalizer")
FOR_SUITES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "xdist", "execnet", "serial")
UNWANTED = ("site-packages", "test", "config-*", "idlelib", "tkinter", "ensurepip", "turtledemo", "pydoc_data")
VENV = "/opt/venv"


def _copy(bench: Bench) -> Path:
    """To the paths that it has here, where it finds its libraries. Returns the program."""
    program, stdlib = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib")).resolve()
    listing = run("ldd", program, *stdlib.glob("lib-dynload/*.so"))
    shared = {str(Path(path).parent.resolve() / Path(path).name) for path in re.findall(r"=> (/\S+)", listing)}
    unwanted = ["--exclude=*.opt-?.pyc", *(f"--exclude={stdlib / name}" for name in UNWANTED)]
    packing = ["tar", "-cPh", "--hard-dereference", "--owner=0", "--group=0", "--mode=go=rX", *unwanted]
    archive = subprocess.check_output([*packing, program, stdlib, *shared])
    # The bench keeps the system libraries that it has.
    subprocess.run(bench.ssh_command("tar -xP --skip-old-files"), input=archive, check=True)
    bench.run(f"chmod a+x {' '.join(map(str, program.parents))}")
    return program


def _location_of(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    origin = Path(spec.origin if spec and spec.origin else name)
    return origin.parent if origin.name == "__init__.py" else origin


def build_wheel(directory: Path) -> Path:
    run("env", "-C", CHECKOUT, sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory)
    return next(directory.glob("*.whl"))


def install_wheel(bench: Bench) -> None:
    """Into VENV, with pytest, xdist and pyserial. It is installed and compiled here, which spares an emulated bench."""
    program = _copy(bench)
    with tempfile.TemporaryDirectory() as scratch:
        run(program, "-m", "venv", "--without-pip", venv := Path(scratch, "venv"))
        pip = [sys.executable, "-m", "pip", "--python", str(venv / "bin/python"), "install", "--no-index", "--no-deps"]
        run(*pip, build_wheel(Path(scratch)))
        installed = _location_of("pytest").parent
        site = next(venv.glob("lib/python*/site-packages"))
        metadata = (path for name in ("pytest", "pytest_xdist", "pluggy") for path in installed.glob(f"{name}-*"))
        run("cp", "-a", *map(_location_of, FOR_SUITES), *metadata, site)
        archive = subprocess.check_output(["tar", "-C", venv, "--owner=0", "--group=0", "--mode=a+rX", "-c", "."])
        subprocess.run(bench.ssh_command(f"mkdir -p {VENV} && tar -C {VENV} -x"), input=archive, check=True)


def make_system_python(bench: Bench) -> None:
    bench.run(f"ln -sf {_copy(bench)} /usr/bin/python3")
    site = bench.run("python3 -c 'import site; print(site.getsitepackages()[0])'").stdout.strip()
    for package in map(_location_of, LIBRARIES):
        upload(bench, package.parent, site, package.name)
