"""--send and --fetch beside scp, from this machine."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lab import Bench, progress
from lab.host import COMMAND

from .timing import Comparison, medians

MEGABYTES, SMALL_FILES = 200, 2000


def compare(bench: Bench) -> Iterator[Comparison]:
    progress("Timing --send and --fetch")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "large").write_bytes(os.urandom(MEGABYTES * 10**6))
        Path(scratch, "many").mkdir()
        for number in range(SMALL_FILES):
            Path(scratch, f"many/{number}").write_bytes(os.urandom(number))
        login = os.environ | {"BENCHLEASE_SSH": f"ssh -F {bench.ssh_config} -l alice"}
        run = partial(subprocess.run, cwd=scratch, env=login, check=True, stdin=subprocess.DEVNULL, capture_output=True)
        ours, scp = [*COMMAND, "run", "kv260", "--host", bench.name], ["scp", "-F", str(bench.ssh_config)]
        sending = {name: partial(run, [*ours, "--send", name, "--", "true"]) for name in ("large", "many")}
        send, theirs = medians(7, sending["large"], partial(run, [*scp, "large", f"alice@{bench.name}:"]))
        yield Comparison(f"`run --send`, {MEGABYTES} MB", send, "scp alone", theirs, 1 / 1.2)
        # scp waits for an answer after each file, and would take most of a minute.
        piped = f"tar -c many | {shlex.join(bench.ssh_command('tar -x', 'alice'))}"
        send, theirs = medians(7, sending["many"], partial(run, piped, shell=True))
        yield Comparison(f"`run --send`, {SMALL_FILES:,} small files", send, "tar through ssh, the floor", theirs)
        fetch, theirs = medians(
            7,
            partial(run, [*ours, "--fetch", "large", "--", "ln", "-s", "/home/alice/large"]),
            partial(run, [*scp, f"alice@{bench.name}:large", "."]),
        )
        yield Comparison(f"`run --fetch`, {MEGABYTES} MB", fetch, "scp alone", theirs)
