"""Measurements that must be taken on the bench itself. Runs there as root, and prints JSON."""

import json
import os
import signal
import socket
import statistics
import struct
import subprocess
import sys
import time
import timeit
from collections.abc import Callable

BOARD = "/dev/lab/kv260"
ROUNDS = 15


def _run(*words: str) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    command = ["benchlease", "run", "kv260", *words]
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, user="alice", group="alice", extra_groups=[])


def _started(process: subprocess.Popen[str]) -> subprocess.Popen[str]:
    """Once it has said that it holds or waits, and the keeper is idle."""
    if process.stderr:
        process.stderr.readline()
    time.sleep(0.4)
    return process


def _opens() -> bool:
    try:
        os.close(os.open(BOARD, os.O_RDONLY))
    except PermissionError:
        return False
    return True


def deaths() -> dict[str, float]:
    """From the SIGKILL of `run`: until the board opens, and until a waiter's command runs."""
    free, running = [], []
    for _ in range(ROUNDS):
        with _started(_run("--", "sleep", "1h")) as holder:
            start = time.time()
            holder.send_signal(signal.SIGKILL)
            while not _opens():
                time.sleep(0.002)
            free.append(time.time() - start)
        with _started(_run("--", "sleep", "1h")) as holder, _started(_run("--wait", "--", "date", "+%s.%N")) as waiter:
            start = time.time()
            holder.send_signal(signal.SIGKILL)
            running.append(float(waiter.communicate()[0]) - start)
    return {"free": max(free), "running": max(running)}


def _with_and_without_guard(once: Callable[[], object], repeats: int) -> dict[str, float]:
    """By the verb that came before."""
    times: dict[str, list[float]] = {"setup": [], "teardown": []}
    for _ in range(ROUNDS):
        for verb, taken in times.items():
            subprocess.run(["benchlease", "confine", verb], check=True, stdout=subprocess.DEVNULL)
            taken.append(min(timeit.repeat(once, number=repeats, repeat=10)) / repeats)
    return {verb: statistics.median(taken) for verb, taken in times.items()}


def opens() -> dict[str, float]:
    return _with_and_without_guard(lambda: os.close(os.open("/dev/null", os.O_RDONLY)), 20_000)


def connects() -> dict[str, float]:
    """To a port of the bench that no target has. The reset spares it the kernel's TIME_WAIT."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        def connect() -> None:
            with socket.socket() as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.connect(address)
                server.accept()[0].close()

        return _with_and_without_guard(connect, 1000)


json.dump({"deaths": deaths, "opens": opens, "connects": connects}[sys.argv[1]](), sys.stdout)
