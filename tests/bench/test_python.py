"""`import benchlease` and the pytest plugin, from a wheel that is installed on a bench."""

import shlex
import textwrap
from xml.etree import ElementTree

import pytest

from lab import python, releases
from lab.host import wait_until
from lab.probes import EPERM, OPENS, shell, try_open
from tests import manual
from tests.leases import BOARD, KEEPER, OTHER_BOARD, RUN, SITE, configured, lease_of, wait_until_free

pytestmark = pytest.mark.no_containers

PYTHON = f"{python.VENV}/bin/python"
PYTEST = f"{PYTHON} -m pytest -p no:cacheprovider"
# `require_lease` makes a board closed to a process that has left its lease.
TARGETS = {
    name: {"devices": [f"/dev/lab/{name}"], "tags": ["board"], "require_lease": True, "env": {"BOARD": name}}
    for name in ("kv260", "arty", "gpu0")
}
PRELUDE = f"""import benchlease, os, subprocess, sys, threading, time
def opens(path="{BOARD}"):
    try:
        open(path).close()
    except OSError as error:
        return error.strerror
    return "{OPENS}"
def attempt(*targets, **options):
    try:
        with benchlease.lease(*targets, **options) as held:
            return held.targets
    except benchlease.BenchleaseError as error:
        return error.hint and error.code
def pause(line):
    print(line, flush=True)
    input()
"""


@pytest.fixture(scope="module")
def wheel(bench):
    python.install_wheel(bench)


@pytest.fixture
def boards(bench, wheel):
    with configured(bench, targets=TARGETS):
        yield


def program(source):
    return f"{PYTHON} -c {shlex.quote(PRELUDE + textwrap.dedent(source))}"


def printed(bench, source):
    return bench.run(program(source), "alice").stdout.splitlines()


def test_the_process_has_the_board_only_inside_the_block(bench, boards):
    said = printed(
        bench,
        f"""
        home = open("/proc/self/cgroup").read()
        try:
            with benchlease.lease("KV260") as held:
                print(opens(), opens("{OTHER_BOARD}"), held.env["BOARD"], os.environ["BOARD"], sep=",", flush=True)
                held.run(["sh", "-c", "<{BOARD} && echo a child of $BOARD"])
                forgotten, left_running = open("{BOARD}", "rb", 0), subprocess.Popen(["sleep", "1h"])
                with benchlease.lease("arty"):
                    print(opens(), opens("{OTHER_BOARD}"), os.environ["BOARD"])
                raise KeyError
        except KeyError:
            print(opens(), os.environ.get("BOARD"), left_running.wait(), home == open("/proc/self/cgroup").read())
        try:
            forgotten.read(1)
        except OSError as error:
            print(error.strerror, [target.state for target in benchlease.status()], flush=True)
        subprocess.run("{RUN} echo not in use", shell=True)
        """,
    )
    assert said == [
        *(f"{OPENS},{EPERM},kv260,kv260", "a child of kv260", f"{OPENS} {OPENS} arty", f"{EPERM} None -15 True"),
        *("Bad file descriptor ['free', 'free', 'free']", "not in use"),
    ]


def test_others_are_denied_until_it_is_killed_and_a_keepers_restart_changes_nothing(bench, wheel):
    holding = program("""
        input()
        for _ in range(2):
            with benchlease.lease("kv260", purpose="soak"):
                pause(os.getpid())
        """)
    with shell(bench, "alice") as login:
        login.ask(f"exec sh -c {shlex.quote(f'echo started; exec {holding}')}")
        pid = login.ask("")
        assert (try_open(bench, BOARD, "bob"), try_open(bench, BOARD, "alice")) == (EPERM, EPERM)
        (seen,) = printed(bench, "print(*((x.holder.user, x.holder.purpose) for x in benchlease.status() if x.holder))")
        assert seen == "('alice', 'soak')"
        bench.run(f"kill -9 {KEEPER}")
        assert (login.ask(""), try_open(bench, BOARD, "bob")) == (pid, EPERM)
        bench.run(f"kill -9 {pid}")
        wait_until_free(bench)


def test_a_refusal_has_its_code_and_leaves_no_request_behind(bench, wheel):
    with shell(bench, "bob", RUN):
        source = """
            print(attempt("kv260"), attempt("kv260", timeout=0.1), attempt("none"), attempt())
            print([target.waiting for target in benchlease.status() if target.waiting], *attempt("arty"))
            """
        assert printed(bench, source) == ["busy timeout unknown_target usage", "[] arty"]


def test_a_lease_that_is_taken_away_raises_and_the_process_lives(bench, wheel):
    source = """
        try:
            with benchlease.lease("kv260"):
                time.sleep(3600)
        except benchlease.BenchleaseError as error:
            print(error.code, error.msg)
        """
    with shell(bench, "alice") as login:
        login.ask(f"{program(source)} >said & echo")
        wait_until(lambda: (lease_of(bench) or {}).get("state") == "held", "the lease")
        bench.run("benchlease preempt kv260 --reason demo")
        said = login.ask("wait $! && cat said")
    assert said.startswith("lease_lost") and "demo" in said


def test_threads_end_their_leases_in_any_order(bench, boards):
    source = f"""
        first, second = benchlease.lease("kv260"), benchlease.lease("arty")
        first.__enter__()
        (thread := threading.Thread(target=second.__enter__)).start()
        thread.join()
        first.__exit__(None, None, None)
        print(opens("{OTHER_BOARD}"))
        second.__exit__(None, None, None)
        print(opens(), opens("{OTHER_BOARD}"), {{target.state for target in benchlease.status()}})
        """
    assert printed(bench, source) == [OPENS, f"{EPERM} {EPERM} {{'free'}}"]


def suite(bench, source, options=""):
    """pytest's output, and by test its properties in the JUnit file."""
    run = f"mkdir -p suite; cd suite; cat >test_it.py; {PYTEST} --junitxml=report.xml {options}"
    output = bench.run(run, "alice", stdin=textwrap.dedent(source), check=False).stdout
    cases = ElementTree.fromstring(bench.run("cat suite/report.xml", "alice").stdout).iter("testcase")
    return output, {case.get("name"): [one.get("value") for one in case.iter("property")] for case in cases}


def test_four_workers_share_three_boards(bench, boards):
    source = """
        import fcntl, time, benchlease, pytest

        @pytest.mark.parametrize("number", range(12))
        def test_alone(bench_lease, number, request):
            (name,) = bench_lease.targets
            with open(f"/dev/lab/{name}") as board:
                fcntl.flock(board, fcntl.LOCK_EX | fcntl.LOCK_NB)
                time.sleep(0.2)
            assert [x.holder.label for x in benchlease.status() if x.name == name] == [request.node.nodeid]
            for other in {"kv260", "arty", "gpu0"} - {name}:
                pytest.raises(PermissionError, open, f"/dev/lab/{other}")
        """
    output, ran_on = suite(bench, source, "-n 4 --lease-tag board")
    assert ("12 passed" in output, {board for (board,) in ran_on.values()}) == (True, set(TARGETS)), output
    assert f"{ran_on['test_alone[7]'][0]:5}  passed   test_it.py::test_alone[7]" in output


def test_no_board_is_an_error_or_a_skip_and_a_session_can_keep_its_lease(bench, wheel):
    source = """
        import sys, pytest

        def test_unused():
            assert not [name for name in sys.modules if "_benchlease" in name]

        @pytest.mark.bench_lease("kv260", timeout=0)
        def test_error(): ...

        @pytest.mark.bench_lease(tag="zynqmp", timeout="1s", skip=True)
        def test_skip(): ...
        """
    with shell(bench, "bob", RUN):
        output, _ = suite(bench, source)
    assert ("1 passed, 1 skipped, 1 error" in output, "kv260 is leased by bob" in output) == (True, True), output

    source = """
        import pytest

        @pytest.fixture(scope="session")
        def flashed(bench_lease):
            return bench_lease.id

        @pytest.mark.parametrize("number", range(2))
        def test_same(flashed, bench_lease, number):
            assert bench_lease.id == flashed

        @pytest.mark.bench_lease("arty")
        def test_other(): ...
        """
    output, ran_on = suite(bench, source, "--lease-target kv260 --lease-scope session")
    assert ("2 passed, 1 error" in output, "asks for other targets" in output) == (True, True), output
    assert (ran_on["test_same[1]"], lease_of(bench)) == (["kv260"], None)


def test_the_manuals_suite_talks_to_the_cables(qemu_bench):
    python.install_wheel(qemu_bench)
    cables = {name: {**SITE["lease_confine_targets"][name], "tags": ["zynqmp"]} for name in ("cable1", "cable2")}
    releases.install(qemu_bench, SITE | {"lease_confine_targets": cables})
    try:
        with qemu_bench.echoing():
            output, ran_on = suite(qemu_bench, manual.block("docs/python.md", "python", "import pytest"), "-n 2")
    finally:
        releases.install(qemu_bench)
    assert ("3 passed" in output, {board for (board,) in ran_on.values()}) == (True, set(cables)), output
