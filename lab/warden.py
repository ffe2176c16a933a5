"""One process per bench, which erases it when its owner ends, however that happens, or on SIGTERM."""

import select
import signal
import sys

from plugins.module_utils._benchlease.kernel.descriptors import pidfd_open

from . import Bench


def main(name: str, owner: str) -> None:
    bench = Bench.named(name)
    endings = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    for number in endings:
        signal.signal(number, signal.default_int_handler)
    try:
        select.select([pidfd_open(int(owner))], [], [])
    except KeyboardInterrupt, ProcessLookupError:
        pass
    for number in endings:
        signal.signal(number, signal.SIG_IGN)
    if bench:
        bench.erase()


if __name__ == "__main__":
    main(*sys.argv[1:])
