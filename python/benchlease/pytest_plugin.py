"""The fixture and the marker `bench_lease`. Nothing else of benchlease is imported until a test uses them."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any, Literal

import pytest

import benchlease

type Scope = Literal["function", "class", "module", "session"]

NAME = "bench_lease"
MAX_LABEL = 200
NO_BOARD = ("busy", "timeout", "device_in_use", "queue_full")
MARKER = (
    f"{NAME}(*targets, tag=, count=, timeout=, purpose=, hosts=, skip=): hold these targets, or any with the tag, "
    "while the test runs"
)
CURRENT_TEST = pytest.StashKey[pytest.Item]()
HELD_FOR = pytest.StashKey[tuple[dict[str, Any], str]]()  # The wish of the present lease, and its boards.


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("benchlease", "leases on lab hardware (a marker overrides these)").addoption
    add("--lease-target", metavar="TARGET", action="append", default=[], help="lease this target")
    add("--lease-tag", metavar="TAG", action="append", default=[], help="lease any target with this tag")
    add("--lease-count", metavar="N", type=int, default=1, help="lease this many targets with the tag")
    add("--lease-timeout", metavar="DURATION", default="10m", help="queue for this long (default: 10m)")
    add("--lease-host", metavar="HOST", action="append", help="lease on this bench (default: BENCHLEASE_HOSTS)")
    add("--lease-skip", action="store_true", help="skip a test that gets no board, instead of an error")
    scopes = ("function", "class", "module", "session")
    add("--lease-scope", choices=scopes, default="function", help="how long one lease lasts (default: function)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", MARKER)


def pytest_itemcollected(item: pytest.Item) -> None:
    """The marker is enough, without the fixture."""
    if isinstance(item, pytest.Function) and NAME not in item.fixturenames and item.get_closest_marker(NAME):
        item.fixturenames.insert(0, NAME)


def _wish(item: pytest.Item) -> dict[str, Any]:
    """The arguments of `benchlease.lease`, with `targets` and `skip`."""
    option, marker = item.config.option, item.get_closest_marker(NAME)
    targets, given = (marker.args, dict(marker.kwargs)) if marker else ((), {})
    wish = {"timeout": option.lease_timeout, "hosts": option.lease_host, "skip": option.lease_skip, "purpose": ""}
    if targets or "tag" in given:
        wish |= {"targets": targets, "tag": (), "count": 1}
    else:
        wish |= {"targets": tuple(option.lease_target), "tag": option.lease_tag, "count": option.lease_count}
    if unknown := sorted(given.keys() - (wish.keys() - {"targets"})):
        pytest.fail(f"{NAME} takes no {', '.join(unknown)}. It is: {MARKER.partition(':')[0]}", pytrace=False)
    if not (wish["targets"] or (wish | given)["tag"]):
        pytest.fail(
            f"{NAME} needs a target or a tag: give the marker one, or --lease-target or --lease-tag", pytrace=False
        )
    return wish | given


def _boards_asked(wish: dict[str, Any]) -> object:
    return set(wish["targets"]), {wish["tag"]} if isinstance(wish["tag"], str) else set(wish["tag"]), wish["count"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    item.config.stash[CURRENT_TEST] = item
    yield
    if NAME in getattr(item, "fixturenames", ()) and (held := item.config.stash.get(HELD_FOR, None)):
        if _boards_asked(_wish(item)) != _boards_asked(held[0]):
            scope = item.config.option.lease_scope
            pytest.fail(f"this test asks for other targets than its {scope}'s lease has: {held[1]}", pytrace=False)
        item.user_properties.append((NAME, held[1]))


def _scope(fixture_name: str, config: pytest.Config) -> Scope:
    scope: Scope = config.option.lease_scope
    return scope


@pytest.fixture(scope=_scope)
def bench_lease(request: pytest.FixtureRequest) -> Iterator["benchlease.Held"]:  # noqa: UP037 - pytest would import it
    """The lease that the marker or the --lease-* options ask for."""
    wish = _wish(request.config.stash[CURRENT_TEST])
    arguments = {name: value for name, value in wish.items() if name not in ("targets", "skip")}
    label = (request.node.nodeid or f"pytest in {request.config.rootpath.name}")[-MAX_LABEL:]
    with ExitStack() as stack:
        try:
            held = stack.enter_context(benchlease.lease(*wish["targets"], label=label, **arguments))
        except benchlease.BenchleaseError as error:
            if wish["skip"] and error.code in NO_BOARD:
                pytest.skip(f"no board: {error.msg}")
            raise pytest.fail.Exception(f"{error.msg} [{error.code}]\n{error.hint}", pytrace=False) from None
        request.config.stash[HELD_FOR] = wish, ",".join(held.targets) + (f" on {held.host}" if held.host else "")
        yield held
        del request.config.stash[HELD_FOR]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for listed in terminalreporter.stats.values() for report in listed)
    calls = (report for report in reports if isinstance(report, pytest.TestReport) and report.when == "call")
    rows = sorted((str(board), x.nodeid, x.outcome) for x in calls for name, board in x.user_properties if name == NAME)
    if rows:
        terminalreporter.section("boards")
        width = max(len(board) for board, _, _ in rows)
        for board, test, outcome in rows:
            terminalreporter.line(f"{board:{width}}  {outcome:7}  {test}")
