"""Inside a lease there is only its own cable, for unmodified tools."""

import os
import subprocess

import pytest

from lab.host import COMMAND
from lab.probes import EPERM, open_command, shell, try_open
from tests.bench.test_cables import WORKS, nodes_of, openocd, with_ttys
from tests.leases import SITE, configured
from tests.sandboxes import lines, run

# Prints each device that it tries to open, and then whether it got to set the cable's speed.
LOADER = """LIBUSB_DEBUG=4 openFPGALoader -c ft232RL --pins 0:1:2:3 --detect {} 2>&1 |
    sed -nE 's/.*libusb_open. open (.*)/\\1/p; s/^Jtag frequency.*/works/p' | uniq | xargs""".replace("\n", " ")


@pytest.mark.parametrize("users", [("alice", "bob"), ("bob", "alice")], ids="-".join)
def test_openfpgaloader_finds_its_holders_cable(qemu_bench, users):
    own = [nodes_of(qemu_bench, f"cable{number}")[0] for number in (1, 2)]
    with (
        shell(qemu_bench, "alice", f"benchlease run cable{users.index('alice') + 1} --") as alice,
        shell(qemu_bench, "bob", f"benchlease run cable{users.index('bob') + 1} --") as bob,
    ):
        for index, lease in enumerate({"alice": alice, "bob": bob}[user] for user in users):
            for selector in ("", f"--ftdi-serial LAB000{index + 1}"):
                assert lease.ask(LOADER.format(selector)) == f"1.{int(own[index][-3:])} works"
            assert lease.ask(open_command(own[1 - index])) == EPERM


def test_a_command_from_inside_still_sees_the_whole_bench(qemu_bench):
    other = nodes_of(qemu_bench, "cable2")[0]
    visible = "cat /sys/bus/usb/devices/1-?/serial 2>&- | xargs"
    with shell(qemu_bench, "alice", "benchlease run cable1 --") as lease:
        assert lease.ask(visible) == "LAB0001"
        assert lease.ask(f"benchlease run cable2 -- sh -c '{visible}'") == "LAB0001 LAB0002"
        qemu_bench.run("benchlease acquire cable2", "bob")
        assert lease.ask("benchlease status --query 'length(targets[2].absent)'") == "0"
        assert try_open(qemu_bench, other, "alice") == EPERM
    assert qemu_bench.run(f"benchlease release cable2 --force; {visible}").stdout == "LAB0001 LAB0002\n"


def test_it_is_still_as_transparent_as_env(qemu_bench):
    state = """cat; id; pwd; umask; ulimit -a; ls /proc/self/fd; cat <&7; env -u PATH | grep -v ^BENCHLEASE_ | sort
        grep -E '^(Sig(Blk|Ign)|Cap|NoNew)' /proc/self/status; ps -o sid=,pgid= -p $$ -p $SID | uniq | wc -l; exit 7"""
    qemu_bench.run("cat >/srv/state", stdin=state)
    before = (
        "cd /tmp; umask 027; ulimit -c 9; ulimit -n 99; trap '' USR2; exec 7</etc/hostname; env -i SID=$$ PATH=$PATH"
    )
    ours, reference = (
        qemu_bench.run(f"{before} {way} sh /srv/state | sed /^SID=/d; echo ${{PIPESTATUS[0]}}", "alice", stdin="in\n")
        for way in ("benchlease run cable1 --", "env")
    )
    assert (ours.stdout, "stay in sight" in ours.stderr) == (reference.stdout, False)

    typed = b"cat /sys/bus/usb/devices/1-?/serial | xargs echo sees; echo flags $-; kill -HUP $PPID; sleep 60\n"
    login = qemu_bench.ssh_command("benchlease shell cable1", "alice", "-tt")
    said = subprocess.run(login, input=typed, capture_output=True, check=False, timeout=50).stdout
    assert (b"sees LAB0001\n" in said.replace(b"\r", b""), b"flags him" in said) == (True, True), said


def test_openocd_in_a_sandbox_that_asks_for_a_cable_by_name(qemu_bench):
    with_ttys(qemu_bench)
    qemu_bench.run("docker inspect lab/busybox || lab-import-busybox; benchlease acquire cable1")
    # The bench's own openocd and libraries stand in for an image that has them.
    mounts = [
        {"type": "bind", "source": f"/usr/{part}", "target": f"/{part}", "read_only": True} for part in ("lib", "lib64")
    ]
    mounts.append({"type": "bind", "source": "/usr/bin/openocd", "target": "/bin/openocd", "read_only": True})
    any_cable = openocd(2).replace("adapter serial LAB0002", "version")
    script = [any_cable, openocd(2), openocd(1), "find /dev/bus/usb -type c"]
    result = run(qemu_bench, *script, cdi_devices=[], lease={"targets": ["cable2"]}, mounts=mounts)
    qemu_bench.run("benchlease release cable1 --force")
    first, by_serial, others, node = lines(result)
    assert (first, by_serial, others != WORKS, node) == (WORKS, WORKS, True, nodes_of(qemu_bench, "cable2")[0])


def test_from_a_laptop_one_command_sends_takes_a_free_cable_and_fetches(qemu_bench, tmp_path):
    cables = {name: {**SITE["lease_confine_targets"][name], "tags": ["jtag"]} for name in ("cable1", "cable2")}
    (tmp_path / "load.sh").write_text(LOADER.format("") + " >load.log")
    laptop = {"cwd": tmp_path, "env": os.environ | {"BENCHLEASE_SSH": f"ssh -F {qemu_bench.ssh_config} -l alice"}}
    run_there = [*COMMAND, "run", "--host", qemu_bench.name, "--tag", "jtag", "--send", "load.sh"]
    with configured(qemu_bench, targets=cables), shell(qemu_bench, "bob", "benchlease run cable1 --"):
        subprocess.run([*run_there, "--fetch", "load.log", "--", "sh", "load.sh"], check=True, **laptop)
    assert (tmp_path / "load.log").read_text() == f"1.{int(nodes_of(qemu_bench, 'cable2')[0][-3:])} works\n"
