"""Starting programs. `subprocess` takes longer to import than most of ours run."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from .descriptors import memfd_create

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, NoReturn

EXIT_STATUS = {"command_not_found": 127, "command_not_executable": 126}  # As a shell's.


def start(argv: list[str], environment: Mapping[Any, Any], streams: tuple[int, ...], setsid: bool) -> int:
    """Returns its pid. `streams` replace its standard ones."""
    actions = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
    try:
        return os.posix_spawnp(argv[0], argv, environment, file_actions=actions, setsid=setsid, setsigmask=())
    except NotImplementedError:  # Portable builds of Python, such as conda's, have no `setsid` here.
        return start(["/usr/bin/setsid", *argv], environment, streams, setsid=False)


class Process:
    """It has none of our standard streams, and with `setsid` no terminal."""

    def __init__(self, argv: list[str], environment: dict[str, str], setsid: bool = True) -> None:
        stdin, self._feed = os.pipe()
        self._outputs = [memfd_create(name) for name in ("stdout", "stderr")]
        self._pid = start(argv, environment, (stdin, *self._outputs), setsid)
        os.close(stdin)

    def communicate(self, stdin: bytes = b"") -> tuple[int, bytes, str]:
        """Its status, output and error text, once it has ended."""
        try:
            with open(self._feed, "wb") as feed:
                feed.write(stdin)
        except BrokenPipeError:  # It has failed early, and its status will say so.
            pass
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        output, errors = (os.pread(stream, os.fstat(stream).st_size, 0) for stream in self._outputs)
        for stream in self._outputs:
            os.close(stream)
        return status, output, errors.decode(errors="replace").strip()


def become(command: list[str], environment: dict[bytes, bytes]) -> NoReturn:
    """Replace this process, as `env` would."""
    import signal

    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise cannot_execute(command[0], error) from None


def cannot_execute(program: str, error: OSError) -> BenchleaseError:
    code = "command_not_found" if isinstance(error, FileNotFoundError) else "command_not_executable"
    return BenchleaseError(code, f"can't run {program}: {error.strerror}", "Check its name, its mode and PATH.")
