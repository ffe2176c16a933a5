"""A fleet's page, metrics and journal."""

import html.parser
import json
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import playbooks
from tests.fleets import benchlease
from tests.leases import BOARD, waiter

pytestmark = pytest.mark.long

MARKUP = """<script>alert(1)</script><img src=x>"'&amp; {{ 7 * 7 }} \\ é"""


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


@contextmanager
def busy(fleet):
    """A holder, a waiter and a denial on the first bench, and no guard on the last."""
    first, last = fleet.benches[0], fleet.benches[-1]
    first.run(f'text=$(cat); benchlease acquire kv260 --purpose "$text"; cat {BOARD}; true', "bob", stdin=MARKUP)
    last.run("benchlease confine teardown")
    try:
        with waiter(first, "root", "kv260 --as next-in-line"):
            yield
    finally:
        last.run("benchlease confine setup")


def test_the_playbook_and_the_command_make_a_page_that_is_only_text(fleet, tmp_path):
    with busy(fleet):
        done = playbooks.attempt(fleet, "benchlease.confine.status", "-e", f"benchlease_page={tmp_path}/page.html")
        printed = benchlease(fleet, "status", "--format", "HTML").stdout
    table = [line.strip(' ",').split() for line in done.stdout.partition('"BENCH')[2].splitlines()]
    assert (done.returncode, table[1][:2], table[13][:2]) == (0, ["down", "unreachable"], [fleet.hosts[2], "advisory"])
    for page in map(Page, ((tmp_path / "page.html").read_text(), printed)):
        assert not page.tags & {"script", "img", "link", "src", "href"}
        for shown in (MARKUP, "next-in-line", "cat (pid", "1 unguarded", "1 unreachable", *fleet.hosts):
            assert shown in page.text


def test_prometheus_can_read_the_metrics(fleet):
    with busy(fleet):
        of_fleet = benchlease(fleet, "status", "--format", "prometheus").stdout
        of_bench = fleet.benches[0].run("benchlease status --format prometheus").stdout

    def samples(text):
        families = text_string_to_metric_families(text)
        return {(s.name.removeprefix("benchlease_"), *s.labels.values()): s.value for f in families for s in f.samples}

    first, _, last = fleet.hosts
    values = samples(of_fleet)
    assert [values[name, host] for name in ("up", "guard_attached") for host in (first, last)] == [1, 1, 1, 0]
    assert (values["up", "down"], values["target_queued_requests", first, "kv260"]) == (0, 1)
    assert [values["target_state", first, "kv260", state] for state in ("free", "leased")] == [0, 1]
    start, expiry = (values[f"lease_{end}_time_seconds", first, "kv260", "bob"] for end in ("start", "expiry"))
    assert expiry - start == 3600
    assert samples(of_bench).items() <= values.items()


def test_lease_events_are_in_the_journal(fleet):
    bench = fleet.benches[1]
    token = bench.run(r"""benchlease acquire arty --as ci --purpose "$(printf 'a\nPRIORITY=0')" """, "bob").stdout
    bench.run("benchlease run arty -- true; benchlease preempt arty --reason demo; journalctl --sync")
    lines = bench.run("journalctl -t benchlease -o json -n 2 BENCHLEASE_TARGET=arty").stdout
    leased, preempted = map(json.loads, lines.splitlines())
    lease = f"lease {leased['BENCHLEASE_LEASE']} of bob (ci)"
    assert (leased["MESSAGE"], leased["PRIORITY"]) == (rf"arty leased, {lease}: a\nPRIORITY=0", "6")
    assert (preempted["MESSAGE"], preempted["BENCHLEASE_ACTOR"]) == (f"arty preempted, {lease}, by root: demo", "root")
    assert token.strip() not in lines
