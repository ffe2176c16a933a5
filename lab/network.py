"""Let one bench reach a port of another. It goes through ssh, so it works between any kinds of bench."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .bench import Bench
from .probes import Shell


@contextmanager
def tunnel(source: Bench, source_port: int, destination: Bench, port: int) -> Iterator[None]:
    """While the block runs, `source_port` on the source's loopback leads to `port` on the destination's."""
    relay = source.directory / f"tunnel-{source_port}"
    forwards = ((destination, f"-L{relay}:127.0.0.1:{port}"), (source, f"-R127.0.0.1:{source_port}:{relay}"))
    with ExitStack() as logins:
        for bench, forward in forwards:
            command = bench.ssh_command("sh", "root", "-oExitOnForwardFailure=yes", forward)
            pipe = subprocess.PIPE
            login = logins.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
            logins.callback(login.terminate)
            Shell(login).ask("echo ready")
        yield
