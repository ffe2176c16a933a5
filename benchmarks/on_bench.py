"""Measurements that must be taken on the bench itself. Runs there as root, and prints JSON."""

import json
import os
import resource
import signal
import socket
import statistics
import struct
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

BOARD = "/dev/lab/kv260"
ROUNDS = 15
USERS, WAITERS, IDLE_SECONDS = 8, 500, 20
# It prints when it starts and, after a line of input, when it ends.
STAMPS = ("--wait", "--", "bash", "-c", "echo $EPOCHREALTIME; read; echo $EPOCHREALTIME")


def _run(*words: str, user: str = "alice") -> subprocess.Popen[str]:
    pipe, command = subprocess.PIPE, ["benchlease", "run", "kv260", *words]
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, user=user, group=user, extra_groups=[]
    )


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


def _enqueue(count: int) -> list[subprocess.Popen[str]]:
    """A holder, and so many waiters."""
    runs = []
    for number in range(count + 1):
        runs.append(process := _run(*STAMPS, user=f"user{number % USERS}"))
        if process.stderr:
            process.stderr.readline()
    time.sleep(1.5)
    return runs


def _stamp(process: subprocess.Popen[str], after: str = "") -> float:
    if not (process.stdin and process.stdout):
        raise ValueError("it has no pipes")
    print(after, end="", file=process.stdin, flush=True)
    return float(process.stdout.readline())


def _hand_over(runs: list[subprocess.Popen[str]]) -> float:
    """From the end of the first one's command to the start of the second one's."""
    time.sleep(0.2)
    ended = _stamp(runs[0], after="\n")
    started = _stamp(runs[1])
    runs.pop(0).communicate()
    return started - ended


def _drain(runs: list[subprocess.Popen[str]]) -> tuple[float, int]:
    """The seconds for each, and the most lines that one was told."""
    start = time.time()
    for process in runs:
        if process.stdin:
            process.stdin.close()
            process.stdin = None
    lines = [1 + process.communicate()[1].count("waiting: ") for process in runs]
    return (time.time() - start) / len(runs), max(lines)


def _kibibytes(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition(f"\n{field}:")[2].split()[0])


def _cpu_seconds(pids: list[int]) -> float:
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def queue() -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
    keeper = int(subprocess.check_output(["systemctl", "show", "-P", "MainPID", "benchlease"]))
    alone, found = [], dict[str, float]()
    for _ in range(ROUNDS):
        _stamp((runs := _enqueue(1))[0])
        found.update(holder=_kibibytes(runs[0].pid, "Pss") * 1024.0, waiter=_kibibytes(runs[1].pid, "Pss") * 1024.0)
        alone.append(_hand_over(runs))
        _drain(runs)
    found.update(alone=statistics.median(alone), short=_drain(_enqueue(WAITERS // 10))[0])

    _stamp((runs := _enqueue(WAITERS))[0])
    pids = [keeper, *(process.pid for process in runs)]
    before = _cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    found.update(idle=(_cpu_seconds(pids) - before) / IDLE_SECONDS, keeper=_kibibytes(keeper, "Pss") * 1024)
    found.update(one_of_many=statistics.mean(_kibibytes(pid, "Pss") for pid in pids[1:]) * 1024)
    found.update(crowded=statistics.median(_hand_over(runs) for _ in range(ROUNDS)))
    found["long"], found["lines"] = _drain(runs)
    return found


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


json.dump({"deaths": deaths, "queue": queue, "opens": opens, "connects": connects}[sys.argv[1]](), sys.stdout)
