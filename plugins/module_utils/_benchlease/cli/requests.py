"""The helper's side of a request: JSON from an unprivileged caller in, JSON out."""

from __future__ import annotations

import json
import os
import sys

from ..errors import BenchleaseError, printable
from ..kernel.descriptors import memfd_create
from ..lease import admission, config, containers, durations, hiding, holding, inquiries, taking
from ..lease.caller import Caller
from ..lease.desk import Desk
from ..lease.independence import Independence
from ..lease.ledger import MAX_HISTORY, Ledger

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..lease.locations import Places

    # A reply, or what is left to do for one once the ledger is free again.
    Answer = dict[str, object] | Callable[[], dict[str, object]]

MAX_REQUEST_BYTES = 65536
MAX_TEXT = 200
MAX_COUNT = 4096
MAX_PID = 1 << 22


def _invalid(msg: str) -> BenchleaseError:
    return BenchleaseError("invalid_request", msg, "See: benchlease --help")


class Request:
    """Every field is checked as it is taken."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_REQUEST_BYTES:
            raise _invalid(f"the request is longer than {MAX_REQUEST_BYTES} bytes")
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise _invalid("the request isn't a JSON object")
        self._fields: dict[str, object] = fields

    def text(self, name: str) -> str:
        return _text(name, self._fields.get(name, ""))

    def number(self, name: str, least: int, most: int, default: int | None = None) -> int:
        value = self._fields.get(name, default)
        if type(value) is not int or not least <= value <= most:
            raise _invalid(f"{name} must be a whole number from {least} to {most}")
        return value

    def flag(self, name: str) -> bool:
        return self._fields.get(name) is True

    def targets(self, field: str = "targets", required: bool = False) -> list[str]:
        names = self._fields.get(field, [])
        if not isinstance(names, list) or (required and not names):
            raise _invalid("targets must be a list of names")
        return [_text("a target's name", name) for name in names]

    def ttl(self) -> int:
        """In seconds; 0 for the default."""
        return self.number("ttl", 0, durations.LONGEST, 0)

    def lease(self) -> int:
        return self.number("lease", 0, 1 << 62, 0)

    def pid(self) -> int:
        return self.number("pid", 1, MAX_PID)

    def wish(self, needs_targets: bool) -> taking.Wish:
        tag = self.text("tag")
        if tag and (self.targets() or self.flag("preempt")):
            raise _invalid("a tag goes with neither targets nor preempt")
        return {
            "targets": self.targets(required=needs_targets and not tag),
            "tag": tag,
            "count": self.number("count", 1, MAX_COUNT if tag else 1, 1),
            "label": self.text("label"),
            "purpose": self.text("purpose"),
            "priority": self.number("priority", -taking.MAX_PRIORITY, taking.MAX_PRIORITY, 0),
            "wait": self.flag("wait"),
            "evict": self.flag("evict"),
            "preempt": self.flag("preempt"),
            "defer": self.flag("defer"),
            "pid": self.pid(),
        }


def _text(name: str, value: object) -> str:
    """Made harmless here, since it will show in other people's terminals, logs and playbooks."""
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise _invalid(f"{name} must be text of at most {MAX_TEXT} characters")
    return printable(value.encode(errors="replace").decode())


ANSWERS: dict[str, Callable[[Desk, Request], Answer]] = {
    "run": lambda desk, r: taking.run(desk, r.wish(needs_targets=False), r.text("token")),
    "acquire": lambda desk, r: taking.acquire(desk, r.wish(needs_targets=True), r.ttl(), r.text("token")),
    "claim": lambda desk, r: taking.claim(desk, r.lease(), r.pid(), r.flag("evict"), r.flag("defer")),
    "consider": lambda desk, r: taking.consider(desk, r.wish(needs_targets=True)),
    "enter": lambda desk, r: taking.enter_by_id(desk, r.lease(), r.pid()),
    "leave": lambda desk, r: taking.leave(desk, r.pid()),
    "bypass": lambda desk, r: taking.bypass(desk, r.wish(needs_targets=False)),
    "relaunch": lambda desk, r: hiding.relaunch(desk, r.pid(), r.text("address")),
    "admit": lambda desk, r: admission.admit(
        desk, r.targets(), r.text("token"), r.text("kind"), r.text("name"), r.pid()
    ),
    "hold": lambda desk, r: containers.hold(
        desk, r.wish(needs_targets=True), r.text("engine"), r.text("name"), r.targets("prefer")
    ),
    "let_go": lambda desk, r: containers.let_go(desk, r.text("engine"), r.text("name"), r.targets("keep")),
    "closer_of": lambda desk, r: inquiries.closer_of(
        desk, r.number("major", 0, 1 << 20), r.number("minor", 0, 1 << 20)
    ),
    "reconcile": lambda desk, r: holding.farewell(desk, r.lease()),  # Opening the desk has reconciled.
    "describe": lambda desk, r: holding.describe(desk, r.targets(), r.text("token")),
    "look_up": lambda desk, r: taking.look_up(desk, r.text("token"), r.targets()),
    "renew": lambda desk, r: holding.renew(desk, r.targets(), r.text("token"), r.ttl()),
    "release": lambda desk, r: holding.release(desk, r.targets(), r.text("token")),
    "preempt": lambda desk, r: holding.preempt(desk, r.targets(required=True), r.text("reason")),
    "drain": lambda desk, r: holding.drain(desk, r.targets(required=True), r.text("reason")),
    "resume": lambda desk, r: holding.resume(desk, r.targets(required=True)),
    "status": lambda desk, r: inquiries.status(desk, r.targets()),
    "conflicts": lambda desk, r: inquiries.conflicts(desk, r.targets()),
    "why": lambda desk, r: inquiries.why(desk, r.targets()),
    "log": lambda desk, r: inquiries.log(desk, r.targets(), r.text("user"), r.number("limit", 1, MAX_HISTORY)),
}


def _read_request(places: Places) -> bytes:
    """A client may start the helper days ahead of its request. After an upgrade, it is the new one that answers."""
    launcher = os.stat(places.helper[0]).st_ctime_ns
    data = sys.stdin.buffer.read(MAX_REQUEST_BYTES + 1)
    if data and os.stat(places.helper[0]).st_ctime_ns != launcher:
        copy = memfd_create("request")
        os.pwrite(copy, data, 0)
        os.dup2(copy, 0)
        os.execv(places.helper[0], places.helper)
    return data


def _answer(places: Places, request: Request) -> Answer:
    if (verb := request.text("verb")) not in ANSWERS:
        raise _invalid(f"unknown verb {verb!r}")
    caller = Caller(int(os.environ.get("SUDO_UID", os.getuid())))
    if places.is_own:
        config.load(places)  # Says so if nothing is set up.
        with Ledger(places) as ledger:
            return ANSWERS[verb](Desk(ledger, caller), request)
    with Independence(), Ledger(places, caller.uid) as ledger:
        return ANSWERS[verb](Desk(ledger, caller), request)


def serve(places: Places) -> None:
    try:
        # Read before locking and write after, so that a slow caller holds up nobody.
        answer = _answer(places, Request(_read_request(places)))
        reply = answer() if callable(answer) else answer
    except Exception as error:
        reply = {"error": BenchleaseError.of(error).as_dict()}
    sys.stdout.write(json.dumps(reply))
    sys.stdout.flush()
