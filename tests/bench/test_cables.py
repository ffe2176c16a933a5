"""Real openocd on emulated FTDI cables, under Debian's kernel and udev."""

import json
import shlex

import yaml

from lab.probes import EPERM, OPENS, open_command, rogue_loop, shell, try_open
from tests.leases import BOARD, KEEPER, SITE, configured, failure, status

WORKS, REFUSED = "clock speed 1000 kHz", "LIBUSB_ERROR_IO"


def openocd(cable):
    """Prints one line, which says whether it got the cable."""
    script = (
        # openocd 0.11 has only the second way to select one.
        f"adapter driver ft232r; if [catch {{adapter serial LAB000{cable}}}] {{ft232r_serial_desc LAB000{cable}}}; "
        "adapter speed 1000; proc jtag_init {} {}; "
        "gdb_port disabled; tcl_port disabled; telnet_port disabled; jtag newtap x tap -irlen 6; init; shutdown"
    )
    log = f"timeout -s KILL 120 openocd -c {shlex.quote(script)} 2>&1"
    return f"echo $({log} | grep -oE '{WORKS}|{REFUSED}' | sort -u | tail -n 1)"


def with_ttys(bench):
    """openocd detaches them."""
    bench.run("cd /sys/bus/usb/drivers/usb; for port in 1-1 1-2; do echo $port | tee unbind bind; done; udevadm settle")


def test_openocd_gets_the_cable_inside_the_lease_and_not_outside(qemu_bench):
    with_ttys(qemu_bench)
    with shell(qemu_bench, "alice", "benchlease run cable1 --") as lease:
        assert lease.ask(open_command(qemu_bench.tty(1))) == OPENS
        assert try_open(qemu_bench, qemu_bench.tty(1), "bob") == EPERM
        for user in ("alice", "root"):
            assert qemu_bench.run(openocd(1), user).stdout.strip() == REFUSED
        assert qemu_bench.run(openocd(2), "bob").stdout.strip() == WORKS
        assert lease.ask(openocd(1)) == WORKS
        assert lease.ask("echo /sys/bus/usb/devices/1-1/*/ttyUSB* | grep -c '[*]'") == "1"  # openocd has detached it.
    assert try_open(qemu_bench, qemu_bench.tty(1), "bob") == OPENS
    assert qemu_bench.run(openocd(1), "bob").stdout.strip() == WORKS


def nodes_of(bench, name):
    """The usbfs node, then the tty."""
    return next(target["nodes"] for target in status(bench)["targets"] if target["name"] == name)


def test_the_lease_follows_a_replug_and_leaves_the_old_numbers_behind(qemu_bench):
    qemu_bench.unplug(1)
    qemu_bench.unplug(2)
    qemu_bench.plug(1)
    with shell(qemu_bench, "alice", "benchlease run cable1 --") as lease, shell(qemu_bench, "bob") as rogue:
        old_usbfs, old_tty = nodes_of(qemu_bench, "cable1")
        assert lease.ask("echo $BENCHLEASE_SERIAL $BENCHLEASE_TTY $BENCHLEASE_BUSDEV").split() == [
            *("LAB0001", old_tty, ":".join(str(int(number)) for number in old_usbfs.split("/")[-2:]))
        ]
        qemu_bench.unplug(1)
        qemu_bench.plug(2)
        assert rogue.ask(f"readlink -f {qemu_bench.tty(2)}") == old_tty
        assert rogue.ask(open_command(old_tty)) == OPENS

        # The names that it is going to get.
        usbfs, tty = f"{old_usbfs[:-3]}{int(old_usbfs[-3:]) + 2:03}", "/dev/ttyUSB1"
        rogue.ask(f"{rogue_loop(usbfs, tty)} & echo started")
        # The keeper never gets to look at this node: it is killed while udev waits for it.
        qemu_bench.run(f"kill -STOP {KEEPER}")
        qemu_bench.plug(1, settle=False)
        qemu_bench.run(f"until pgrep -x helper && test -e {usbfs}; do sleep 0.1; done; sleep 2; kill -9 {KEEPER}")
        qemu_bench.settle(f"test -e {qemu_bench.tty(1)}")
        assert nodes_of(qemu_bench, "cable1") == [usbfs, tty]
        assert [lease.ask(open_command(path)) for path in (usbfs, tty)] == [OPENS, OPENS]
        assert rogue.ask("touch stop; wait") == "opened 0 times"
        assert lease.ask(openocd(1)) == WORKS


def test_a_rogue_that_came_first_is_named_and_evicted(qemu_bench):
    with_ttys(qemu_bench)
    usbfs, tty = nodes_of(qemu_bench, "cable2")
    works = "(head -c1 <&3 >/dev/null && echo usbfs; stty <&4 >/dev/null && echo tty) 2>&- | xargs"
    with shell(qemu_bench, "bob") as rogue:
        pid = rogue.ask(f"trap '' HUP; exec 3<>{usbfs} 4<>{tty}; echo $$")
        assert rogue.ask(works) == "usbfs tty"
        code, said = failure(qemu_bench, "benchlease run cable2 -- true")
        assert (code, f"sh (pid {pid}, bob) has {usbfs}" in said, f"has {tty}" in said) == (75, True, True)

        with shell(qemu_bench, "root", "benchlease run cable2 --evict --") as lease:
            assert (rogue.ask(works), rogue.ask(open_command(qemu_bench.tty(2)))) == ("", EPERM)
            assert lease.ask(open_command("$BENCHLEASE_TTY")) == OPENS
            assert lease.ask(openocd(2)) == WORKS
        qemu_bench.run("benchlease run cable2 -- true", "alice")  # Its dead descriptors don't count.


def test_after_an_eviction_the_cables_spec_has_its_new_tty_without_waiting_for_udev(qemu_bench):
    with_ttys(qemu_bench)
    with shell(qemu_bench, "bob") as rogue:
        old = rogue.ask(f"trap '' HUP; exec 3<>{qemu_bench.tty(2)}; readlink /proc/self/fd/3")
        evict = "benchlease acquire cable2 --evict --query env.BENCHLEASE_TTY; cat /run/cdi/benchlease.json"
        evict = f"mount --bind /bin/true /bin/udevadm; {evict}; umount /bin/udevadm"  # Or the keeper waits for it.
        without_udev = f"udevadm control --stop-exec-queue; {evict}; udevadm control --start-exec-queue; udevadm settle"
        new, spec = qemu_bench.run(without_udev).stdout.splitlines()
    shown = qemu_bench.run("benchlease confine status").stdout
    assert ("LAB0001 (cable1): not held" in shown, "LAB0002 (cable2): held by root, taken" in shown) == (True, True)
    qemu_bench.run("benchlease release cable2 --force")
    assert (f'"{old}"' in spec, f'"{new}"' in spec) == (False, True)


def test_a_cable_that_comes_back_under_another_name_stays_its_targets_and_a_twin_joins_no_lease(qemu_bench):
    with shell(qemu_bench, "alice", "benchlease run cable2 --") as lease:
        with qemu_bench.plugged("usb-serial", "3", "serial=LAB0002"):
            twin, own = (f"/dev/$(basename /sys/bus/usb/devices/1-{n}/*/ttyUSB*)" for n in (3, 2))
            own = qemu_bench.run(f"echo {own}").stdout.strip()
            twin = qemu_bench.run(f"echo {twin}").stdout.strip()
            assert [lease.ask(open_command(path)) for path in (own, twin)] == [OPENS, EPERM]
            assert [try_open(qemu_bench, path, "bob") for path in (own, twin)] == [EPERM, OPENS]
        qemu_bench.unplug(2)
        qemu_bench.plug(2, "FIRMWARE")
        tty = qemu_bench.tty(2, "FIRMWARE")
        assert (try_open(qemu_bench, tty, "bob"), lease.ask(open_command(tty))) == (EPERM, OPENS)
    assert try_open(qemu_bench, tty, "bob") == OPENS
    shown = qemu_bench.run("benchlease status cable2; benchlease run cable2 -- printenv BENCHLEASE_SERIAL").stdout
    assert ("serial FIRMWARE stands in for USB serial LAB0002" in shown, shown.split()[-1]) == (True, "FIRMWARE")
    qemu_bench.unplug(2)
    qemu_bench.plug(2)


def test_cables_drafts_targets_and_an_ambiguous_one_is_refused(qemu_bench):
    def drafted():
        return yaml.safe_load(qemu_bench.run("benchlease cables --yaml", "carol").stdout)["targets"]

    assert drafted() == SITE["lease_confine_targets"]
    with configured(qemu_bench, targets={}):
        draft = drafted()
    assert draft == {f"ftdi-lab000{n}": {"usb": [{"serial": f"LAB000{n}"}]} for n in (1, 2)}
    others = {"either": {"usb": [{"id": "0403:6001"}]}, "left": {"usb": [{"port": "1-1"}]}}
    with configured(qemu_bench, targets=draft | others):
        said = failure(qemu_bench, "benchlease acquire either")[1]
        assert ("LAB0001" in said, "LAB0002" in said, "[ambiguous_cable]" in said) == (True, True, True)
        first = json.loads(qemu_bench.run("benchlease cables --json").stdout)["cables"][0]
        assert (first["probe"], first["targets"]) == ("FTDI", ["either", "ftdi-lab0001", "left"])


def test_a_node_named_by_its_udev_link_is_guarded_before_anyone_can_open_it(qemu_bench):
    tty = qemu_bench.tty(2)
    targets = {"cable1": {"usb": [{"serial": "LAB0001"}]}, "console": {"devices": [tty]}}
    qemu_bench.unplug(2)
    with (
        configured(qemu_bench, targets=targets),
        shell(qemu_bench, "alice", "benchlease run console --") as lease,
        shell(qemu_bench, "bob") as rogue,
    ):
        # The name that it will get, whether or not openocd has detached the other cable's tty.
        node = "/dev/ttyUSB1" if qemu_bench.run("test -e /dev/ttyUSB0", check=False).returncode == 0 else "/dev/ttyUSB0"
        rogue.ask(f"{rogue_loop(node)} & echo started")
        qemu_bench.plug(2)
        assert lease.ask(f"readlink -f {tty}") == node
        assert lease.ask(open_command(tty)) == OPENS
        assert rogue.ask("touch stop; wait") == "opened 0 times"
    assert try_open(qemu_bench, node, "bob") == OPENS


def test_a_link_that_a_later_rule_makes_in_udevs_replay_is_guarded(qemu_bench):
    rule = "/run/udev/rules.d/99-later.rules"
    qemu_bench.run(f"mkdir -p /run/udev/rules.d; cat >{rule}", stdin='KERNEL=="fuse", SYMLINK+="lab/kv260"\n')
    qemu_bench.run(f"mv {BOARD} /dev/aside; benchlease acquire kv260; udevadm control --reload")
    before = try_open(qemu_bench, "/dev/fuse", "bob")
    qemu_bench.run("udevadm trigger --settle --action=add --sysname-match=fuse")
    after = try_open(qemu_bench, "/dev/fuse", "bob")
    qemu_bench.run(f"rm {rule}; mv /dev/aside {BOARD}; benchlease release kv260 --force")
    assert (before, after) == (OPENS, EPERM)


def test_after_a_real_reboot_the_guard_is_attached_and_the_lease_stands(qemu_bench):
    qemu_bench.run("benchlease acquire cable1 --token-file token", "alice")
    qemu_bench.reboot()
    qemu_bench.settle(f"test -e {qemu_bench.tty(1)}")
    # Before any benchlease command, since each would attach the guard.
    assert try_open(qemu_bench, qemu_bench.tty(1), "bob") == EPERM
    assert qemu_bench.run(openocd(1), "bob").stdout.strip() == REFUSED
    assert qemu_bench.run("systemctl is-system-running", check=False).stdout.strip() == "running"
    with shell(qemu_bench, "alice", "benchlease run --token-file token --") as lease:
        assert lease.ask(openocd(1)) == WORKS
    qemu_bench.run("benchlease release cable1 --force", "alice")
