"""tmux and screen in a lease, with the user's bus at hand, and the command in a cron job."""

import shlex
from contextlib import contextmanager

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, OTHER_BOARD, RUN

pytestmark = pytest.mark.usefixtures("no_lease_is_left")

SHIMS = "/usr/libexec/benchlease"
HOME = "/tmp/multiplexers"
# systemd moves a pane after it has started. So this probes only once tmux has answered, and systemd has no job left.
PANE = f"""#!/bin/sh
[ -z "$TMUX" ] || /usr/bin/tmux list-sessions >/dev/null
systemd-run --user --quiet --wait true && bus=bus || bus='no bus'
while [ "$bus" = bus ] && [ -n "$(systemctl --user list-jobs --no-legend)" ]; do sleep 0.05; done
echo "$({open_command(f"${{2:-{BOARD}}}")}), $bus" >{HOME}/$1.part
mv {HOME}/$1.part {HOME}/$1
exec sleep 1h
"""
IN_LEASE, OUTSIDE = f"{OPENS}, bus", f"{EPERM}, bus"
END_SERVERS = """for socket in /tmp/tmux-$(id -u)/*; do /usr/bin/tmux -S "$socket" kill-server; done
for socket in /run/screen/S-alice/*; do screen -S "${socket##*/}" -X quit; done
while pgrep -u alice -x 'tmux: server|screen|SCREEN' -r D,R,S; do sleep 0.05; done"""


@pytest.fixture(autouse=True)
def panes(bench):
    bench.run(f"mkdir {HOME} && cat >{HOME}/pane && chmod +x {HOME}/pane", "alice", stdin=PANE)
    yield
    bench.run(f"{END_SERVERS}\nrm -r {HOME}", "alice")


def pane(name, device=""):
    return f"{HOME}/pane {name} {device}"


def reports(bench, *names):
    """What each of these panes could open, once it has tried."""
    command = f"cd {HOME} && cat {' '.join(names)}"
    wait_until(lambda: not bench.run(command, "alice", check=False).returncode, f"the panes {names}")
    return bench.run(command, "alice").stdout.splitlines()


def do(login, command):
    assert login.ask(f"said=$({{ {command}; }} 2>&1 </dev/null); echo $? $said") == "0"


@contextmanager
def leased_shell(bench, through=RUN):
    with shell(bench, "alice", through) as lease:
        yield lease
        lease.ask(f"{{ {END_SERVERS}; }} >/dev/null 2>&1; echo ended")


def test_every_pane_of_tmux_is_in_the_lease_beside_a_server_outside(bench):
    bench.run("tmux new -d -s outside", "alice")
    with leased_shell(bench) as lease:
        do(lease, f"tmux new -d -s inside {pane('first')}")
        do(lease, f"tmux split-window {pane('split')}")
        do(lease, f"tmux new-window {pane('window')}")
        do(lease, f"tmux new-window && tmux send-keys 'tmux split-window {pane('typed')}' Enter")
        bench.run(f"tmux -L lease-kv260 new-window {pane('visitor')}; tmux new-window {pane('outside')}", "alice")
        assert reports(bench, "first", "split", "window", "typed", "visitor", "outside") == [IN_LEASE] * 5 + [OUTSIDE]
        assert lease.ask("echo $(tmux ls -F '#S')") == "inside"
        assert (try_open(bench, BOARD, "alice"), try_open(bench, BOARD, "bob")) == (EPERM, EPERM)


def test_without_the_shim_tmux_moves_its_panes_out_of_the_lease(bench):
    with leased_shell(bench) as lease:
        do(lease, f"/usr/bin/tmux new -d {pane('lost')}")
        assert reports(bench, "lost") == [OUTSIDE]
        assert "/tmux-spawn-" in lease.ask("grep ^0:: /proc/$(/usr/bin/tmux display -p '#{pane_pid}')/cgroup")


@pytest.mark.parametrize(
    "start",
    [
        "tmux -L mine new -d {pane}",
        "tmux -2uS /tmp/tmux-$(id -u)/mine new -d {pane}",
        "bash -lc 'tmux new -d {pane}'",
        "env -u DBUS_SESSION_BUS_ADDRESS tmux new -d {pane}",
        "echo 'new -d {pane}' >{home}/conf; tmux -f {home}/conf start",
        "tmux start \\; set -g update-environment DBUS_SESSION_BUS_ADDRESS \\; new -d {pane}",
        "ln -s {shims}/tmux.d/tmux {home}; PATH={home}:$PATH tmux new -d {pane}",
    ],
)
def test_other_ways_to_start_tmux(bench, start):
    with leased_shell(bench) as lease:
        do(lease, "mkdir -p -m 700 /tmp/tmux-$(id -u)")
        do(lease, start.format(pane=pane("first"), home=HOME, shims=SHIMS))
        assert reports(bench, "first") == [IN_LEASE]
        assert lease.ask("tmux -L mine has 2>/dev/null; echo $?") == ("0" if "mine" in start else "1")


def test_a_wrapper_script_for_tmux_keeps_its_panes_in_the_lease(bench):
    bench.run(f"install /dev/stdin {HOME}/tmux", "alice", stdin='#!/bin/sh\nexec /usr/bin/tmux -2 "$@"\n')
    with leased_shell(bench, f"PATH={HOME}:$PATH {RUN}") as lease:
        do(lease, f"tmux new -d {pane('first')}")
        assert reports(bench, "first")[0].startswith(OPENS)


def test_a_server_outside_that_has_the_leases_name_is_passed_over(bench):
    bench.run("tmux -L lease-kv260 new -d", "alice")
    with leased_shell(bench) as lease:
        do(lease, f"tmux new -d {pane('first')} && tmux new-window {pane('window')}")
        assert reports(bench, "first", "window") == [IN_LEASE] * 2


def test_a_second_command_of_the_lease_attaches_at_a_terminal(bench):
    token = bench.run("benchlease acquire kv260", "alice").stdout.strip()
    run = f"TERM=xterm BENCHLEASE_TOKEN={token} benchlease run --"
    with leased_shell(bench, run) as lease:
        do(lease, "tmux new -d")
        attach = f"tmux attach \\; split-window {pane('attached')} \\; detach"
        bench.run(f"script -qec {shlex.quote(f'{run} {attach}')} /dev/null", "alice")
        assert reports(bench, "attached") == [IN_LEASE]


def test_a_lease_in_a_pane_of_another_gets_its_own_server(bench):
    inner = f"tmux new -d {pane('inner', OTHER_BOARD)}; tmux wait-for done"
    with leased_shell(bench) as lease:
        do(lease, f"tmux new -d benchlease run arty -- sh -c '{inner}'")
        assert reports(bench, "inner") == [IN_LEASE]
        do(lease, "tmux -L lease-arty kill-server")


@pytest.mark.parametrize(
    ("outside", "inside"),
    [("tmux new -d", "tmux new -d {pane}"), ("screen -dm", "script -qec 'screen {pane}' /dev/null")],
)
def test_a_lease_in_a_multiplexer_outside_opens_no_window_there(bench, outside, inside):
    command = f"{inside.format(pane=pane('first'))} & until [ -e {HOME}/done ]; do sleep 0.05; done"
    bench.run(f"cat >{HOME}/job; {outside} {RUN} sh {HOME}/job", "alice", stdin=command)
    assert reports(bench, "first") == [IN_LEASE]
    bench.run(f"touch {HOME}/done", "alice")


def test_every_window_of_screen_is_in_the_lease(bench):
    with leased_shell(bench) as lease:
        bench.run(f"screen -dmS outside {pane('before')}", "alice")
        do(lease, f"screen -dmS inside {pane('first')}")
        assert reports(bench, "before", "first") == [OUTSIDE, IN_LEASE]
        do(lease, f"screen -S inside -X screen {pane('second')}")
        do(lease, f"screen -S inside -X screen screen {pane('nested')}")
        do(lease, f"screen -S outside -X screen {pane('outside')}")
        assert reports(bench, "second", "nested", "outside") == [IN_LEASE, IN_LEASE, OUTSIDE]
        assert try_open(bench, BOARD, "bob") == EPERM


def test_a_shim_is_on_the_path_once_and_only_with_its_program(bench):
    def path_in(command, path="/usr/bin"):
        return bench.run(f"PATH={path} {command} /usr/bin/printenv PATH", "alice").stdout.strip()

    shims = ":".join(f"{SHIMS}/{program}.d" for program in ("tmux", "docker", "podman"))
    assert path_in(RUN) == path_in(f"{RUN} benchlease run arty --") == f"{shims}:/usr/bin"
    assert path_in(RUN, "/usr/local/bin") == "/usr/local/bin"
    assert SHIMS not in bench.run("bash -lc 'echo $PATH'", "alice").stdout
    missing = bench.run(f"PATH={SHIMS}/tmux.d tmux", "alice", check=False)
    assert (missing.returncode, "isn't on PATH" in missing.stderr) == (127, True)


def test_the_callers_multiplexer_is_not_inherited(bench):
    assert bench.run(f"TMUX=a TMUX_PANE=b STY=c {RUN} sh -c 'echo $TMUX$TMUX_PANE$STY'", "alice").stdout == "\n"


def test_with_no_lease_the_shim_uses_the_usual_server(bench):
    bench.run(f"BENCHLEASE_NO_LEASE=1 {RUN} tmux new -d -s usual && /usr/bin/tmux has -t usual", "alice")


def test_a_cron_job_finds_the_command(bench):
    job = f'{RUN} sh -c {shlex.quote(open_command(BOARD))} >{HOME}/part; echo "$PATH" >>{HOME}/part'
    bench.run("crontab -", "alice", stdin=f"@reboot {job}; mv {HOME}/part {HOME}/job\n")
    try:
        bench.run("rm -f /run/crond.reboot; systemctl restart cron")  # Which it takes for a reboot.
        assert reports(bench, "job") == [OPENS, "/usr/bin:/bin"]
    finally:
        bench.run("crontab -r", "alice")
