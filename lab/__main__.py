"""Start, enter and end lab benches by hand."""

import argparse
import os
import sys

from . import Bench, LabError, new_bench
from .image import PACKAGES, cached_image


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    up = verbs.add_parser("up", help="boot a bench and print its inventory file; it ends with the calling shell")
    up.add_argument("name")
    up.add_argument("--kind", choices=Bench.kinds())
    verbs.add_parser("down", help="end a bench").add_argument("name")
    ssh = verbs.add_parser("ssh", help="log in")
    ssh.add_argument("name", metavar="[USER@]NAME")
    ssh.add_argument("command", nargs=argparse.REMAINDER)
    build = verbs.add_parser("build", help="build images now, instead of at their first use")
    build.add_argument("suites", nargs="+", choices=PACKAGES)
    verbs.add_parser("list", help="list the running benches")
    options = parser.parse_args()

    if options.verb == "up":
        owner = int(os.environ.get("BENCHLEASE_LAB_OWNER", os.getppid()))
        print(new_bench(options.name, options.kind).start(owner).inventory)
    elif options.verb == "build":
        for suite in options.suites:
            cached_image(suite)
    elif options.verb == "list":
        for running in Bench.running():
            print(running.name, running.kind, running.inventory)
    elif options.verb == "down":
        if bench := Bench.named(options.name):
            bench.stop()
    else:
        user, _, name = options.name.rpartition("@")
        if not (bench := Bench.named(name)):
            raise LabError(f"no bench is named {name}")
        os.execvp("ssh", bench.ssh_command(" ".join(options.command), user or "root"))


try:
    main()
except LabError as error:
    sys.exit(f"lab: {error}")
