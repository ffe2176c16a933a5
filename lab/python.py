"""This machine's Python as a bench's own, since no distribution in the lab has one as new."""

import importlib.util
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from .bench import Bench
from .host import run
from .wheels import upload

LIBRARIES = ("yaml", "jmespath", "docker", "requests", "urllib3", "idna", "certifi", "charset_normalizer")


def make_system_python(bench: Bench) -> None:
    """Copy it to the paths that it has here, where it finds its libraries, and link /usr/bin/python3 to it."""
    program, stdlib = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib")).resolve()
    listing = run("ldd", program, *stdlib.glob("lib-dynload/*.so"))
    shared = {str(Path(path).parent.resolve() / Path(path).name) for path in re.findall(r"=> (/\S+)", listing)}
    unwanted = [f"--exclude={stdlib / name}" for name in ("site-packages", "test", "config-*")]
    packing = ["tar", "-cPh", "--hard-dereference", "--owner=0", "--group=0", "--mode=go=rX", *unwanted]
    archive = subprocess.check_output([*packing, program, stdlib, *shared])
    # The bench keeps the system libraries that it has.
    subprocess.run(bench.ssh_command("tar -xP --skip-old-files"), input=archive, check=True)
    bench.run(f"chmod a+x {' '.join(map(str, program.parents))}; ln -sf {program} /usr/bin/python3")
    site = bench.run("python3 -c 'import site; print(site.getsitepackages()[0])'").stdout.strip()
    found = (importlib.util.find_spec(name) for name in LIBRARIES)
    for package in (Path(spec.origin).parent for spec in found if spec and spec.origin):
        upload(bench, package.parent, site, package.name)
