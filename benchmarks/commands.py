"""Each verb on a small and on a large bench, beside labgrid's. An ordinary user runs both, on the bench."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from lab import Bench, new_bench, progress, python, releases, wheels
from lab.host import wait_until

from . import sizes
from .timing import Comparison, medians_on

LABGRID = "/opt/labgrid/bin/labgrid"
CLIENT = f"{LABGRID}-client -p kv260"
TAKE, GIVE_BACK = "benchlease acquire kv260 --token-file token", "benchlease release --token-file token"
# The first release's command has no --force.
FREE = "benchlease release kv260 --force || benchlease release kv260"
# Each with what comes before it.
VERBS = {
    "run -- true": (FREE, "benchlease run kv260 -- true"),
    "acquire": (FREE, TAKE),
    "renew": (":", "benchlease renew --token-file token"),
    "env": (":", "benchlease env kv260"),
    "release": (TAKE, GIVE_BACK),
    "preempt": (TAKE, "benchlease preempt kv260"),
    "drain": (":", "benchlease drain kv260"),
    "resume": ("benchlease drain kv260", "benchlease resume kv260"),
    "log --by": (":", "benchlease log --by carol"),
    "status --format html": (":", "benchlease status --format html"),
    **{
        verb: (":", f"benchlease {verb}") for verb in ("status", "why", "conflicts", "log", "usage", "cables", "doctor")
    },
}
SCANNING = ("run -- true", "acquire", "conflicts")
PEERS = {
    "acquire": (f"{CLIENT} release", f"{CLIENT} acquire"),
    "release": (f"{CLIENT} acquire", f"{CLIENT} release"),
    "who": (":", f"{CLIENT} who"),
}
# By verb: labgrid's for the same work, and the goal.
RIVALS = {
    "run -- true": (("acquire", "release"), 15),
    "status": (("who",), 10),
    **{v: ((v,), 10) for v in list(PEERS)[:2]},
}
# What no command that goes through sudo can beat.
FLOOR = {"python": (":", "/usr/bin/python3 -IS -c pass"), "sudo": (":", "sudo -n /usr/local/bin/nothing")}
SET_UP_FLOOR = """echo '#!/usr/bin/python3 -IS' | install /dev/stdin /usr/local/bin/nothing
echo 'alice ALL = (root) NOPASSWD: /usr/local/bin/nothing' >/etc/sudoers.d/floor"""
# Also after a pause, since the kernel moves a process between cgroups faster just after another move.
FROM_PYTHON = """import benchlease, statistics, time
times = []
for _ in range(41):
    time.sleep({pause})
    start = time.perf_counter()
    with benchlease.lease("kv260"):
        pass
    times.append(time.perf_counter() - start)
print(statistics.median(times[1:]))"""
LARGE = f"{sizes.TARGETS} targets, {sizes.HISTORY:,} entries"


def _set_up(bench: Bench, targets: int) -> None:
    options = sizes.options(targets)
    sizes.make_nodes(bench)
    releases.install(bench, options)
    bench.run(SET_UP_FLOOR)
    wheels.install(bench, "/opt/labgrid", "peers")
    place: dict[str, object] = {
        "aliases": [],
        "comment": "",
        "tags": {},
        "matches": [],
        "acquired": None,
        "acquired_resources": [],
    }
    places = dict.fromkeys(["kv260", *(f"board{n}" for n in range(targets - 1))], place)
    bench.run("cat >/tmp/places.yaml", stdin=json.dumps(places))
    bench.run(f"systemd-run --working-directory=/tmp {LABGRID}-coordinator -l 127.0.0.1:20408")
    wait_until(lambda: bench.run(f"{CLIENT} show", check=False).returncode == 0, "labgrid's coordinator")


@contextmanager
def _small_and_large() -> Iterator[tuple[Bench, Bench]]:
    with new_bench("small") as small, new_bench("large") as large:
        progress("Installing labgrid")
        _set_up(small, 1)
        _set_up(large, sizes.TARGETS)
        sizes.fill_history(large)
        yield small, large


def compare(_: Bench) -> Iterator[Comparison]:
    with _small_and_large() as (small, large):
        yield from _beside_labgrid(small, large)
        yield from _beside_floor_and_first_release(small)


def compare_sizes(_: Bench) -> Iterator[Comparison]:
    with _small_and_large() as (small, large):
        yield from _at_both_sizes(small, large)


def _beside_labgrid(small: Bench, large: Bench) -> Iterator[Comparison]:
    progress("Timing the command beside labgrid")
    commands = {**{verb: VERBS[verb] for verb in RIVALS}, **{f"their {verb}": PEERS[verb] for verb in PEERS}}
    timed = medians_on([small, large], "alice", commands)
    for bench, size, times in zip((small, large), ("1 target", LARGE), timed, strict=True):
        python.install_wheel(bench)
        both = times["their acquire"] + times["their release"]
        for pause, pace in ((0, "back to back"), (0.2, "after a pause")):
            script = FROM_PYTHON.format(pause=pause)
            ours = float(bench.run(f"({FREE}) 2>&-; {python.VENV}/bin/python", "alice", stdin=script).stdout)
            yield Comparison(f"`benchlease.lease`, {pace}, {size}", ours, "labgrid `acquire` + `release`", both, 25)
        for verb, (theirs, goal) in RIVALS.items():
            title, seconds = " + ".join(f"`{name}`" for name in theirs), sum(times[f"their {name}"] for name in theirs)
            yield Comparison(f"`{verb}`, {size}", times[verb], f"labgrid {title}", seconds, goal)


def _beside_floor_and_first_release(small: Bench) -> Iterator[Comparison]:
    progress("Timing the command beside the floor and the first release")
    ours = {verb: VERBS[verb] for verb in ("run -- true", "status")}
    with new_bench("first") as first:
        install = (
            f"{SET_UP_FLOOR}; cat >/run/b.json; {releases.first_release(first)} confine install --config /run/b.json"
        )
        first.run(install, stdin=json.dumps(sizes.options(1)))
        now, then = medians_on([small, first], "alice", ours | FLOOR)
    yield Comparison("`run -- true`, 1 target", now["run -- true"], releases.FIRST_RELEASE, then["run -- true"], 2)
    for verb in ours:
        floor = "the floor: a Python start, and sudo with an empty Python script"
        yield Comparison(f"`{verb}`, 1 target", now[verb], floor, now["python"] + now["sudo"])


def _at_both_sizes(small: Bench, large: Bench) -> Iterator[Comparison]:
    progress("Timing each verb at both sizes")
    scanning = {verb: VERBS[verb] for verb in SCANNING}
    idle_small, idle_large = medians_on([small, large], "alice", scanning, rounds=5)
    with sizes.crowd(large):
        at_small, at_large = medians_on([small, large], "alice", VERBS, rounds=5)
        scans = {"ours": VERBS["conflicts"], "fuser": (":", "sh -c '! fuser /dev/lab/kv260'")}
        few, many = medians_on([small, large], "root", scans, rounds=5)
    crowded = f"{LARGE}, {sizes.PROCESSES:,} processes"
    for verb in VERBS:
        if verb in SCANNING:
            yield Comparison(f"`{verb}`, {LARGE}", idle_large[verb], "the same, small", idle_small[verb], 0.5)
        goal = None if verb in SCANNING else 0.5
        yield Comparison(f"`{verb}`, {crowded}", at_large[verb], "the same, small", at_small[verb], goal)
    yield Comparison(f"`usage`, {crowded}", at_large["usage"], "`status` there", at_large["status"], 0.5)
    ours = many["ours"] - few["ours"] - (idle_large["conflicts"] - idle_small["conflicts"])
    yield Comparison(f"the search of {sizes.PROCESSES:,} processes", ours, "`fuser`'s", many["fuser"] - few["fuser"], 1)
