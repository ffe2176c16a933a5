"""Starting programs. `subprocess` takes longer to import than most of ours run."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # Its wrapper imports enum.
import os

from ..errors import BenchleaseError
from .descriptors import memfd_create

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, NoReturn


def start(
    argv: list[str], environment: Mapping[Any, Any], streams: tuple[int, ...], setsid: bool, blocked: Iterable[int] = ()
) -> int:
    """Returns its pid. `streams` replace its standard ones, and it doesn't get the `blocked` signals."""
    actions = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
    try:
        return os.posix_spawnp(argv[0], argv, environment, file_actions=actions, setsid=setsid, setsigmask=blocked)
    except NotImplementedError:  # Portable builds of Python, such as conda's, have no `setsid` here.
        return start(["/usr/bin/setsid", *argv], environment, streams, False, blocked)


def output_of(argv: list[str], environment: dict[str, str]) -> tuple[int, bytes, str]:
    """Run a program with no input and no terminal. Returns its status, its output and its error text."""
    streams = tuple(map(memfd_create, ("stdin", "stdout", "stderr")))
    try:
        status = wait(start(argv, environment, streams, setsid=True))
        output, errors = (os.pread(stream, os.fstat(stream).st_size, 0) for stream in streams[1:])
    finally:
        for stream in streams:
            os.close(stream)
    return status, output, errors.decode(errors="replace").strip()


def wait(pid: int) -> int:
    """A child's exit status, or its signal as a negative number."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def become(command: list[str], environment: dict[bytes, bytes]) -> NoReturn:
    """Replace this process, as `env` would."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise cannot_execute(command[0], error) from None


def cannot_execute(program: str, error: OSError) -> BenchleaseError:
    code = "command_not_found" if isinstance(error, FileNotFoundError) else "command_not_executable"
    return BenchleaseError(code, f"can't run {program}: {error.strerror}", "Check its name, its mode and PATH.")
