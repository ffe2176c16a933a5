"""What the tests of faults share."""

import itertools
import os
from pathlib import Path

KILL_AT = Path(__file__).with_name("kill_at.py")
LONG = int(os.environ.get("BENCHLEASE_FUZZ_EXAMPLES", "0"))


def make_killable(bench, launcher):
    bench.run("cat >/srv/kill_at.py", stdin=KILL_AT.read_text())
    bench.run(f"""sed -i '/^import sys/a exec(open("/srv/kill_at.py").read())' {launcher}""")


def each_kill(root, stride=1):
    """Arms a kill at each step in turn, until a run gets through. `root` is a shell on the bench."""
    for step in itertools.count(1, stride):
        root.ask(f"rm -f /run/killed; echo {step} >/run/kill-at; echo armed")
        yield step
        if root.ask("ls /run/killed 2>&1") != "/run/killed":
            return
