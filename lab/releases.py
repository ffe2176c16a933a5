"""Copies of the command on a bench. With a bench's name as its argument, prints the path of another release's."""

import json
import subprocess
import sys

import yaml

from .bench import Bench
from .host import CHECKOUT, LAB_SOURCE
from .wheels import upload

SITE = yaml.safe_load((LAB_SOURCE / "site-vars.yml").read_text())
FIRST_RELEASE = "428e23b"


def this_release(bench: Bench, directory: str = "/srv") -> str:
    upload(bench, CHECKOUT, directory, "bin", "plugins")
    return f"{directory}/bin/benchlease"


def first_release(bench: Bench) -> str:
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", FIRST_RELEASE, "bin", "plugins"])
    subprocess.run(bench.ssh_command("mkdir -p /srv/first && tar -C /srv/first -x"), input=archive, check=True)
    return "/srv/first/bin/benchlease"


def install(bench: Bench, settings: object = SITE) -> str:
    """Set up leases without Ansible, which is several times as fast. Returns what the command printed."""
    command = f"{this_release(bench, '/tmp/checkout')} confine install --config /run/bench.json"
    return bench.run(f"cat >/run/bench.json; {command}", stdin=json.dumps(settings)).stdout


def another_release(bench: Bench) -> str:
    """Its helper has other code, and its guard another name and a larger map."""
    command = this_release(bench, "/srv/other")
    bench.run(r"""set -e; cd /srv/other/plugins/module_utils/_benchlease
        echo '# Another release' >>helper.py
        sed -i 's/^SOURCE_SHA256 = "/&x/; /"denials": /s/1024/2048/' guard/program.py
        grep -q 2048 guard/program.py""")
    return command


if __name__ == "__main__" and (named := Bench.named(sys.argv[1])):
    print(another_release(named))
