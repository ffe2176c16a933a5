"""The ways to a board that pass by its nodes: a mount of its disk, and its hub's power switch."""

import pytest

from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import configured, failure

# Without -S it would use sysfs, which is root's alone.
SWITCH = "/usr/sbin/uhubctl -S -l 1-3 -p 4 -a cycle -d 0 >/dev/null 2>&1 && echo switches || echo refused"


@pytest.fixture(scope="module")
def boards(qemu_bench):
    """A cable and a board's disk, behind one hub that anyone may switch."""
    targets = {
        "probe": {"usb": {"serial": "HUB1"}},
        "daplink": {"usb": {"serial": "DAP1"}, "before_lease": f"{{ {SWITCH}; }} >/tmp/hook"},
    }
    with (
        qemu_bench.plugged("usb-hub", "3", "port-power=on"),
        qemu_bench.plugged("usb-serial", "3.1", "serial=HUB1"),
        qemu_bench.plugged("usb-storage", "3.2", "serial=DAP1"),
        configured(qemu_bench, targets=targets),
    ):
        find = "echo /dev/$(sed -n s/DEVNAME=//p /sys/bus/usb/devices/1-3/uevent)"
        qemu_bench.hub = qemu_bench.run(find).stdout.strip()
        qemu_bench.run(f"chmod 666 {qemu_bench.hub}; mkfs.vfat -I /dev/sda; mkdir -p /media/board")
        yield


def test_a_hub_is_closed_to_strangers_and_to_a_holder_who_is_not_alone_behind_it(qemu_bench, boards):
    hub, other_device = qemu_bench.hub, "/dev/sda"
    with shell(qemu_bench, "bob") as bob:
        assert bob.ask(SWITCH) == "switches"
        with shell(qemu_bench, "alice", "benchlease run probe --") as alice:
            assert (alice.ask(SWITCH), bob.ask(SWITCH)) == ("switches", "refused")
            assert try_open(qemu_bench, other_device, "root") == OPENS
            alice.ask(f"exec 3<>{hub}; echo")
            assert f"alice) has {hub} open" in failure(qemu_bench, "benchlease acquire daplink", "bob")[1]
            alice.ask("exec 3<&-; echo")
            bob.ask("benchlease acquire daplink --token-file t 2>&-; echo")
            assert (bob.ask("cat /tmp/hook"), alice.ask(open_command(hub))) == ("switches", EPERM)
            assert "is a hub" in bob.ask("benchlease why | xargs -0 | tr '\\n' ' '; echo")
            bob.ask("benchlease release --token-file t 2>&-; echo")
        assert bob.ask(open_command(hub)) == OPENS


def test_a_mounted_disk_is_in_the_way_and_cannot_be_mounted_again_from_outside(qemu_bench, boards):
    mount = "mount -o uid=bob /dev/sd? /media/board"
    qemu_bench.run(f"{mount}; echo kept >/media/board/file")
    assert "a mount on /media/board (bob) has /dev/sda open" in failure(qemu_bench, "benchlease acquire daplink")[1]
    with shell(qemu_bench, "root", "benchlease run daplink --evict --") as lease:
        as_automounter = f"systemd-run --quiet --pipe --wait sh -c '{mount}'"
        assert qemu_bench.run(f"! {as_automounter} && ! mountpoint -q /media/board; echo $?").stdout == "0\n"
        assert lease.ask(f"{mount} && cat /media/board/file") == "kept"
    with shell(qemu_bench, "root", "unshare --mount") as container:
        assert container.ask(f"mountpoint -q /media/board || {{ {mount} && echo mounted; }}") == "mounted"
        assert "out of sight" in failure(qemu_bench, "benchlease acquire daplink")[1]
