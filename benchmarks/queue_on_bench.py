"""Measurements of a queue. Runs on a bench as root, and prints JSON."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

USERS, WAITERS, IDLE_SECONDS, ROUNDS = 8, 500, 20, 15
# It prints when it starts and, after a line of input, when it ends.
RUN = ("benchlease", "run", "kv260", "--wait", "--", "bash", "-c", "echo $EPOCHREALTIME; read; echo $EPOCHREALTIME")


class Queue:
    """A holder and its waiters. They share two pipes, so that this process has no more files open for a long queue."""

    def __init__(self, waiters: int) -> None:
        (stdin, self._feed), (stamps, stdout) = os.pipe(), os.pipe()
        self._stamps, self._said = os.fdopen(stamps), Path(tempfile.mkdtemp())
        self.runs = []
        for number in range(waiters + 1):
            user, said = f"user{number % USERS}", self._said / str(number)
            with said.open("w") as stderr:
                self.runs.append(
                    subprocess.Popen(
                        RUN, stdin=stdin, stdout=stdout, stderr=stderr, user=user, group=user, extra_groups=[]
                    )
                )
            while not said.stat().st_size:
                time.sleep(0.002)
        self._stamps.readline()
        time.sleep(0.3)

    def hand_over(self) -> float:
        """From the end of the holder's command to the start of the next one's."""
        time.sleep(0.2)
        os.write(self._feed, b"\n")
        ended, started = (float(self._stamps.readline()) for _ in range(2))
        self.runs.pop(0).wait()
        return started - ended

    def drain(self) -> float:
        """The seconds for each."""
        start = time.time()
        os.close(self._feed)
        for process in self.runs:
            process.wait()
        return (time.time() - start) / len(self.runs)

    def most_messages(self) -> int:
        return max(said.read_text().count("waiting: ") for said in self._said.iterdir())


def _pss(pid: int) -> float:
    return 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0])


def _cpu_seconds(pids: list[int]) -> float:
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def main() -> None:
    keeper = int(subprocess.check_output(["systemctl", "show", "-P", "MainPID", "benchlease"]))
    alone, found = [], dict[str, float]()
    for _ in range(ROUNDS):
        queue = Queue(1)
        found.update(holder=_pss(queue.runs[0].pid), waiter=_pss(queue.runs[1].pid))
        alone.append(queue.hand_over())
        queue.drain()
    found.update(alone=statistics.median(alone), short=Queue(WAITERS // 10).drain())

    queue = Queue(WAITERS)
    pids = [keeper, *(process.pid for process in queue.runs)]
    before = _cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    found.update(idle=(_cpu_seconds(pids) - before) / IDLE_SECONDS)
    found.update(keeper=_pss(keeper), one_of_many=statistics.mean(map(_pss, pids[1:])))
    found.update(crowded=statistics.median(queue.hand_over() for _ in range(ROUNDS)), long=queue.drain())
    json.dump({**found, "lines": queue.most_messages()}, sys.stdout)


main()
