"""Real openocd on emulated FTDI cables, under Debian's kernel and udev."""

import shlex

from lab import playbooks
from lab.probes import EPERM, OPENS, open_command, rogue_loop, shell, try_open

WORKS, REFUSED = "clock speed 1000 kHz", "LIBUSB_ERROR_IO"


def openocd(cable):
    """Prints one line, which says whether it got the cable."""
    script = (
        f"adapter driver ft232r; adapter serial LAB000{cable}; adapter speed 1000; "
        "gdb_port disabled; tcl_port disabled; telnet_port disabled; jtag newtap x tap -irlen 6; init; shutdown"
    )
    log = f"timeout 120 openocd -c {shlex.quote(script)} 2>&1"
    return f"echo $({log} | grep -oE '{WORKS}|{REFUSED}' | sort -u | tail -n 1)"


def test_openocd_gets_the_cable_inside_the_lease_and_not_outside(qemu_bench):
    with shell(qemu_bench, "alice", "benchlease run cable1 --") as lease:
        assert lease.ask(open_command(qemu_bench.tty(1))) == OPENS
        assert try_open(qemu_bench, qemu_bench.tty(1), "bob") == EPERM
        for user in ("bob", "alice", "root"):
            assert qemu_bench.run(openocd(1), user).stdout.strip() == REFUSED
        assert qemu_bench.run(openocd(2), "bob").stdout.strip() == WORKS
        assert lease.ask(openocd(1)) == WORKS
    assert qemu_bench.run(openocd(1), "bob").stdout.strip() == WORKS


def test_the_lease_follows_a_replug(qemu_bench):
    with shell(qemu_bench, "alice", "benchlease run cable2 --") as lease:
        qemu_bench.unplug(2)
        qemu_bench.plug(2)
        assert try_open(qemu_bench, qemu_bench.tty(2), "bob") == EPERM
        assert qemu_bench.run(openocd(2), "bob").stdout.strip() == REFUSED
        assert lease.ask(openocd(2)) == WORKS


def test_a_node_named_by_its_udev_link_is_guarded_before_anyone_can_open_it(qemu_bench):
    tty = qemu_bench.tty(2)
    targets = {"cable1": {"usb": [{"serial": "LAB0001"}]}, "console": {"devices": [tty]}}
    playbooks.task(qemu_bench, "lease_confine_setup", {"users": ["alice", "bob"], "targets": targets})
    qemu_bench.unplug(2)
    with shell(qemu_bench, "alice", "benchlease run console --") as lease, shell(qemu_bench, "bob") as rogue:
        # The name that it will get, whether or not openocd has detached the other cable's tty.
        node = "/dev/ttyUSB1" if qemu_bench.run("test -e /dev/ttyUSB0", check=False).returncode == 0 else "/dev/ttyUSB0"
        rogue.ask(f"{rogue_loop(node)} & echo started")
        qemu_bench.plug(2)
        assert lease.ask(f"readlink -f {tty}") == node
        assert lease.ask(open_command(tty)) == OPENS
        assert rogue.ask("touch stop; wait") == "opened 0 times"
    assert try_open(qemu_bench, node, "bob") == OPENS
    playbooks.play(qemu_bench)


def test_after_a_real_reboot_the_guard_is_attached_and_the_lease_stands(qemu_bench):
    qemu_bench.run("benchlease acquire cable1 --token-file token", "alice")
    qemu_bench.reboot()
    qemu_bench.run(f"udevadm wait --timeout 60 {qemu_bench.tty(1)}")
    # Before any benchlease command, since each would attach the guard.
    assert try_open(qemu_bench, qemu_bench.tty(1), "bob") == EPERM
    assert qemu_bench.run(openocd(1), "bob").stdout.strip() == REFUSED
    assert qemu_bench.run("systemctl is-system-running", check=False).stdout.strip() == "running"
    with shell(qemu_bench, "alice", "benchlease run --token-file token --") as lease:
        assert lease.ask(openocd(1)) == WORKS
    qemu_bench.run("benchlease release cable1", "alice")
