"""Measurements that must be taken on the bench itself. Runs there as root, and prints JSON."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

BOARD = "/dev/lab/kv260"
ROUNDS = 15


def _run(*words: str) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    command = ["benchlease", "run", "kv260", *words]
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, user="alice", group="alice", extra_groups=[])


def _started(process: subprocess.Popen[str]) -> subprocess.Popen[str]:
    """Once it has said that it holds or waits, and its keeper is idle."""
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
    free, running, keeper = [], [], []
    for _ in range(ROUNDS):
        with _started(_run("--", "sleep", "1h")) as holder:
            pid = subprocess.check_output(["pgrep", "-nf", "helper kee[p]"], text=True).strip()
            keeper.append(int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024)
            start = time.time()
            holder.send_signal(signal.SIGKILL)
            while not _opens():
                time.sleep(0.002)
            free.append(time.time() - start)
        with _started(_run("--", "sleep", "1h")) as holder, _started(_run("--wait", "--", "date", "+%s.%N")) as waiter:
            start = time.time()
            holder.send_signal(signal.SIGKILL)
            running.append(float(waiter.communicate()[0]) - start)
    return {"free": max(free), "running": max(running), "keeper": max(keeper)}


def _open_seconds() -> float:
    rounds, start = 20_000, time.perf_counter()
    for _ in range(rounds):
        os.close(os.open("/dev/null", os.O_RDONLY))
    return (time.perf_counter() - start) / rounds


def opens() -> dict[str, float]:
    """With the guard as it is set up, and with none."""
    times: dict[str, list[float]] = {"setup": [], "teardown": []}
    for _ in range(ROUNDS):
        for verb, taken in times.items():
            subprocess.run(["benchlease", "confine", verb], check=True, stdout=subprocess.DEVNULL)
            taken.append(min(_open_seconds() for _ in range(10)))
    return {verb: statistics.median(taken) for verb, taken in times.items()}


json.dump({"deaths": deaths, "opens": opens}[sys.argv[1]](), sys.stdout)
