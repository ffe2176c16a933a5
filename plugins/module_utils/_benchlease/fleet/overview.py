"""The state of several benches. Each has its `host`, and either what its `status` says or an `error`."""

from __future__ import annotations

from ..client.tables import TARGET_COLUMNS, target_row
from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    from ..protocol import replies

    class _Answered(TypedDict, total=False):
        reason: str
        denials: list[replies.Denial]
        usage: replies.Usage

    class Overview(_Answered):
        host: str
        error: dict[str, str] | None
        mode: str | None
        targets: list[replies.Target]
        queue: list[replies.Waiter]


COLUMNS = ("BENCH", "MODE", *TARGET_COLUMNS[:-1], "WAITING", TARGET_COLUMNS[-1])


def entry(host: str, answer: replies.Status | BenchleaseError) -> Overview:
    if isinstance(answer, BenchleaseError):
        return {"host": host, "error": answer.as_dict(), "mode": None, "targets": [], "queue": []}
    return {"host": host, "error": None, **answer}  # type: ignore[typeddict-unknown-key]


def of_tasks(results: dict[str, Any]) -> list[Overview]:
    """From each host's result of `lease_info`."""
    benches = []
    for host, result in results.items():
        answer: replies.Status | BenchleaseError = result
        if not result.get("mode"):
            code = "unreachable" if result.get("unreachable") else result.get("cause", "system_error")
            cause = (result.get("reason") or result.get("msg") or "no answer").strip().splitlines()[-1]
            answer = BenchleaseError(code, cause, "")
        benches.append(entry(host, answer))
    return benches


def narrowed(benches: list[Overview], targets: list[str]) -> list[Overview]:
    """To the targets of these names, on the benches that have them or can't say."""
    wanted = {name.lower() for name in targets}
    known = {target["name"].lower() for bench in benches for target in bench["targets"]}
    if wanted - known and not any(bench["error"] for bench in benches):
        message = f"no bench has a target named {', '.join(sorted(wanted - known))}"
        raise BenchleaseError("unknown_target", message, "See: benchlease status")
    for bench in benches if wanted else ():
        bench["targets"] = [target for target in bench["targets"] if target["name"].lower() in wanted]
        bench["queue"] = [waiter for waiter in bench["queue"] if wanted & set(map(str.lower, waiter["targets"]))]
    return [bench for bench in benches if not wanted or bench["targets"] or bench["error"]]


def trouble(bench: Overview) -> tuple[str, str] | None:
    """A word for what is wrong with the bench, and the cause."""
    if error := bench["error"]:
        word = {"unreachable": "unreachable", "not_installed": "unguarded"}.get(error["code"], "failed")
        return word, error["msg"].removeprefix(f"{bench['host']}: ")
    return None if bench["mode"] == "kernel" else ("unguarded", bench["reason"])


def waiting_for(bench: Overview) -> dict[str, int]:
    """By target."""
    counts = {target["name"]: 0 for target in bench["targets"]}
    for name in (name for waiter in bench["queue"] for name in waiter["targets"] if name in counts):
        counts[name] += 1
    return counts


def rows(bench: Overview) -> list[list[object]]:
    if not bench["targets"]:
        word, cause = trouble(bench) or ("", "no targets")
        return [[bench["host"], bench["mode"], "", word, "", "", "", cause]]
    waiting = waiting_for(bench)
    return [
        [bench["host"], bench["mode"], *row[:-1], waiting[row[0]] or "", row[-1]]
        for row in map(target_row, bench["targets"])
    ]


def all_rows(benches: list[Overview]) -> list[list[object]]:
    return [row for bench in benches for row in rows(bench)]
