"""Try things on a bench as its users would, and report what the kernel answered."""

import shlex
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .bench import Bench
from .host import LabError

ANSWER_SECONDS = 180
OPENS = "opens"
EPERM = "Operation not permitted"
EACCES = "Permission denied"


def open_command(path: str) -> str:
    """A shell command that prints `opens`, or why the path doesn't."""
    return f"{{ (: <{path}) && echo {OPENS}; }} 2>&1 | sed 's/.*: //'"


def rogue_loop(*paths: str) -> str:
    """A shell command that tries the paths until a file named `stop` appears, then says how often one opened."""
    attempt = "; ".join(f"true 2>/dev/null <{path} && n=$((n + 1))" for path in paths)
    yielding = "{ echo 5 >/proc/self/autogroup; } 2>/dev/null"  # Or it would take a core from the other tests.
    return f'({yielding}; n=0; until [ -e stop ]; do {attempt}; done; rm stop; echo "opened $n times")'


def try_open(bench: Bench, path: str, user: str) -> str:
    """From the user's login, outside any lease."""
    return bench.run(open_command(path), user).stdout.strip()


def try_open_as_service(bench: Bench, path: str) -> str:
    """From a system service of root's, as a stray hw_server would."""
    return bench.run(f"systemd-run --quiet --pipe --wait sh -c {shlex.quote(open_command(path))}").stdout.strip()


class Shell:
    """A shell that stays open in one login."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, command: str) -> str:
        """The one line that the command prints."""
        if not (self.process.stdin and self.process.stdout):
            raise LabError("the shell has no pipes")
        print(command, file=self.process.stdin, flush=True)
        watchdog = threading.Timer(ANSWER_SECONDS, self.process.kill)
        watchdog.start()
        try:
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line:
            raise LabError(f"the shell ended: {self.process.communicate()[1]}")
        return str(line.strip())


@contextmanager
def shell(bench: Bench, user: str, through: str = "") -> Iterator[Shell]:
    """`through` runs the shell, as `benchlease run kv260 --` does. After the block, it has returned."""
    pipe = subprocess.PIPE
    command = bench.ssh_command(f"{through} sh", user)
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        opened = Shell(process)
        opened.ask("echo ready")
        try:
            yield opened
        except BaseException:
            process.kill()  # Or a job in its background would keep the login open for good.
            raise
