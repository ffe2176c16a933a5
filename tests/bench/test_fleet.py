"""Rolling out to several benches, and leasing on them through the command, Python and the module."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from lab import playbooks
from lab.host import CHECKOUT, COMMAND, wait_until
from lab.probes import EPERM, OPENS, Shell, open_command, shell, try_open
from tests.fleets import benchlease, count_of, environment, holders, started
from tests.leases import BOARD, lease_of, status

pytestmark = pytest.mark.long


def test_a_bench_that_is_down_is_reported_and_stops_no_batch(fleet):
    assert (fleet.roll_out.returncode, fleet.roll_out.stdout.count("PLAY [Give each bench")) == (4, 4)
    assert "UNREACHABLE" in fleet.roll_out.stdout
    assert [status(bench)["mode"] for bench in fleet.benches] == ["kernel"] * 3


def test_status_has_every_bench(fleet):
    fleet.benches[1].run("benchlease acquire kv260 --purpose bring-up", "bob")
    rows = [line.split() for line in benchlease(fleet, "status", "KV260").stdout.splitlines()[1:]]
    assert [row[0] for row in rows] == ["down", *fleet.hosts]
    assert (rows[0][1], rows[0][-1], rows[1][3], rows[2][3], rows[2][-1]) == (
        *("unreachable", "refused", "free", "leased", "bring-up"),
    )
    benches = json.loads(benchlease(fleet, "status", "--json").stdout)["benches"]
    assert [bench["error"] and bench["error"]["code"] for bench in benches] == ["unreachable", None, None, None]
    assert benchlease(fleet, "status", "--host", "down").returncode == 1
    assert "[unknown_target]" in benchlease(fleet, "status", "--host", fleet.hosts[0], "kv26").stderr


def test_each_run_gets_a_bench_of_its_own_and_never_two(fleet):
    before = count_of(fleet, "leased")
    with ExitStack() as stack:
        runs = [Shell(stack.enter_context(started(fleet, "run", "--tag", "zynqmp", "--", "sh"))) for _ in range(3)]
        assert sorted(run.ask("hostname").removeprefix("noise") for run in runs) == fleet.hosts
        assert [run.ask(open_command(BOARD)) for run in runs] == [OPENS] * 3
        assert [try_open(bench, BOARD, "bob") for bench in fleet.benches] == [EPERM] * 3
        fourth = benchlease(fleet, "run", "--tag", "zynqmp", "--", "true")
        assert (fourth.returncode, fourth.stderr.count("leased by alice"), "down: " in fourth.stderr) == (75, 3, True)
        for run in runs:
            run.process.communicate("exit")
    assert (holders(fleet), count_of(fleet, "leased") - before) == ([], 3)


def test_a_command_runs_once_with_its_own_words_input_and_status(fleet):
    before, words = count_of(fleet, "leased"), ["a b", "'$(id)'\n!", "", "--host"]
    script = 'cat; printf "<%s>" "$@" "$BENCHLEASE_HOSTS"; exit 75'
    done = benchlease(fleet, "run", "kv260", "--", "sh", "-c", script, "sh", *words, stdin="in")
    assert (done.returncode, done.stdout) == (75, "in" + "".join(f"<{word}>" for word in [*words, ""]))
    assert (holders(fleet), count_of(fleet, "leased") - before) == ([], 1)


def test_a_shell_gets_a_terminal(fleet):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "shell", "kv260"]
    with subprocess.Popen(command, env=environment(fleet), stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.write(ours, b"test -t 0 && test $BENCHLEASE_TARGETS = kv260 && exit 7; exit 1\n")
        assert process.wait(60) == 7
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_cancelled_job_frees_its_bench(fleet, ending):
    with started(fleet, "run", "kv260", "--", "sh", "-c", "echo running; trap '' HUP; sleep 1h") as job:
        job.stdout.readline()
        (bench,) = holders(fleet)
        job.send_signal(ending)
        wait_until(lambda: try_open(bench, BOARD, "bob") == OPENS, "the board to be free")


@pytest.mark.parametrize("has_token", [False, True], ids=["its own lease", "a token's lease"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_signalled_job_has_its_grace_on_the_bench(fleet, ending, has_token):
    token = benchlease(fleet, "acquire", "kv260").stdout.strip() if has_token else ""
    script = "trap 'sleep 0.3; echo saved; exit 3' TERM; echo running; sleep 1h & wait"
    with started(fleet, "run", "kv260", "--", "sh", "-c", script, BENCHLEASE_TOKEN=token) as job:
        job.stdout.readline()
        os.killpg(job.pid, ending)  # As a terminal or a CI runner does, so ssh gets it too.
        assert (job.stdout.read(), job.wait()) == ("saved\n", 3)
    assert len(holders(fleet)) == has_token


def test_join_finds_the_bench_that_has_the_lease(fleet):
    fleet.benches[1].run("benchlease acquire kv260 --token-file t && benchlease share alice --token-file t", "bob")
    done = benchlease(fleet, "run", "--join", "kv260", "--", "sh", "-c", f"hostname; {open_command(BOARD)}")
    assert done.stdout.split() == [fleet.hosts[1], OPENS]


def test_a_waiter_keeps_its_place_on_a_bench_where_a_stranger_is_in_the_way(fleet):
    bench = fleet.benches[1]
    with shell(bench, "carol") as stranger:
        stranger.ask(f"exec 3<{BOARD}; echo")
        with started(fleet, "run", "kv260", "--wait", "--host", bench.name, "--", "hostname") as job:
            assert "carol) has /dev/lab/kv260 open" in job.stderr.readline()
            stranger.ask("exec 3<&-; echo")
            assert (job.stdout.read().strip(), job.wait()) == (bench.name, 0)


def test_a_waiter_queues_everywhere_and_takes_the_first_turn_only(fleet):
    for bench in fleet.benches:
        bench.run("benchlease acquire kv260", "bob")
    late = benchlease(fleet, "run", "--tag", "zynqmp", "--timeout", "1s", "--", "true")
    assert (late.returncode, "[timeout]" in late.stderr) == (75, True)
    assert [status(bench)["queue"] for bench in fleet.benches] == [[]] * 3

    before = count_of(fleet, "leased")
    with started(fleet, "run", "--tag", "zynqmp", "--wait", "--", "sh") as job:
        assert all("waiting: " in job.stderr.readline() for _ in fleet.benches)
        releases = [subprocess.Popen(bench.ssh_command("benchlease release kv260")) for bench in fleet.benches[1:]]
        assert [release.wait() for release in releases] == [0, 0]
        assert Shell(job).ask("hostname") in fleet.hosts[1:]
        assert [lease_of(bench)["user"] for bench in holders(fleet)] == ["bob", "alice"]
        assert [status(bench)["queue"] for bench in fleet.benches] == [[]] * 3
    assert count_of(fleet, "leased") - before == 1


def test_a_token_names_its_bench(fleet):
    token = benchlease(fleet, "acquire", "--tag", "zynqmp", "--ttl", "10m").stdout.strip()
    (bench,) = holders(fleet)
    assert token.endswith(f"@{bench.name}")

    def with_token(*words):
        return benchlease(fleet, *words, BENCHLEASE_TOKEN=token, BENCHLEASE_HOSTS="")

    for targets in ([], ["kv260"]):
        seen = with_token("run", *targets, "--", "sh", "-c", f"{open_command(BOARD)}; ps axww").stdout
        assert (seen.splitlines()[0], token[:32] in seen) == (OPENS, False)
    assert "TARGETS=kv260" in with_token("env").stdout
    assert [with_token(verb).returncode for verb in ("renew", "release", "release")] == [0, 0, 0]
    assert holders(fleet) == []


def test_a_lost_lease_is_not_quietly_taken_again_on_any_bench(fleet):
    def run(token, target):
        return benchlease(fleet, "run", target, "--", "true", BENCHLEASE_TOKEN=token)

    lost, given_back = (benchlease(fleet, "acquire", target).stdout.strip() for target in ("kv260", "arty"))
    holders(fleet)[0].run("benchlease release kv260 --force")
    benchlease(fleet, "release", BENCHLEASE_TOKEN=given_back)
    for token in (lost, lost.partition("@")[0]):
        assert "was released by root" in run(token, "kv260").stderr
    assert [run(token, "arty").returncode for token in (lost, given_back)] == [0, 0]
    assert [run(token, "arty").returncode for token in ("0" * 32, "0" * 32 + lost[32:])] == [1, 1]


def test_other_verbs_are_for_one_bench(fleet):
    bench = fleet.benches[2]
    bench.run(f"benchlease acquire kv260; cat {BOARD}; true", "alice")
    assert "is for one bench" in benchlease(fleet, "release", "kv260").stderr
    assert "was refused to cat" in benchlease(fleet, "why", "kv260", "--host", bench.name).stdout
    assert "not_allowed" in benchlease(fleet, "drain", "kv260", "--host", bench.name).stderr
    assert "released kv260" in benchlease(fleet, "release", "kv260", "--force", "--host", bench.name).stderr
    assert json.loads(benchlease(fleet, "log", "--host", bench.name, "--json").stdout)["log"][-1]["event"] == "released"
    for host in ("-oProxyCommand=x", "a;b", " "):
        assert benchlease(fleet, "status", f"--host={host}").returncode == 2


def test_cables_doctor_and_usage_have_a_section_for_each_bench(fleet):
    for verb, key in (("cables", "cables"), ("doctor", "checks"), ("usage", "users")):
        done = benchlease(fleet, verb, "--json")
        down, *up = json.loads(done.stdout)["benches"]
        assert (done.returncode, down["error"]["code"], [key in x for x in up]) == (1, "unreachable", [True] * 3)
        assert key in json.loads(benchlease(fleet, verb, "--json", "--host", fleet.hosts[0]).stdout)
    done = benchlease(fleet, "doctor", "--host", ",".join(fleet.hosts[:2]))
    assert (done.returncode, done.stdout.count("the keeper answers you"), f"# {fleet.hosts[1]}" in done.stdout) == (
        0,
        2,
        True,
    )


def test_python_runs_commands_in_a_lease_elsewhere(fleet):
    for bench in fleet.benches[:2]:
        bench.run("benchlease acquire kv260", "bob")
    source = f"""if True:
        import benchlease
        with benchlease.lease(tag="zynqmp") as held:
            for _ in range(2):
                print(held.host, held.run(["sh", "-c", "<{BOARD} && hostname"], capture_output=True, text=True).stdout)
            print(held.run(["false"], check=False).returncode)
        print(*(x.state for x in benchlease.status(hosts={fleet.hosts}) if x.name == "kv260"))"""
    variables = environment(fleet, PYTHONPATH=f"{CHECKOUT}/python:{CHECKOUT}/.dev")
    said = subprocess.check_output([sys.executable, "-c", source], env=variables, text=True)
    assert said.split() == [*[fleet.hosts[2]] * 4, "1", "leased", "leased", "free"]


def test_the_module_leases_anywhere_and_a_failed_play_gives_back(fleet, tmp_path):
    for bench in fleet.benches[:2]:
        bench.run("benchlease acquire kv260", "bob")
    take = {"hosts": "{{ groups.benches }}", "tag": "zynqmp"}
    use = {"command": f"benchlease run -- sh -c '<{BOARD} && hostname; false'", "delegate_to": "{{ board.host }}"}
    block = [
        {"benchlease.confine.lease": take, "register": "board"},
        use | {"environment": {"BENCHLEASE_TOKEN": "{{ board.token }}"}},
    ]
    give_back = {"hosts": ["{{ board.host }}"], "token": "{{ board.token }}", "state": "absent"}
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "environment": {"BENCHLEASE_SSH": f"ssh -F {fleet.ssh_config}"},
    }
    tasks = [{"block": block, "always": [{"benchlease.confine.lease": give_back}]}]
    (tmp_path / "job.yml").write_text(json.dumps([play | {"tasks": tasks}]))
    done = playbooks.attempt(fleet, tmp_path / "job.yml")
    assert (done.returncode, f'"stdout": "{fleet.hosts[2]}"' in done.stdout) == (2, True), done.stdout
    assert holders(fleet) == fleet.benches[:2]
