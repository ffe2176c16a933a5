"""Which cable a target means. QEMU emulates only one kind."""

from plugins.module_utils._benchlease.rules import cables, reports
from plugins.module_utils._benchlease.rules.targets import Cable, Hardware, Scan
from tests.rules import FakeBench, refusal

HUBS = {name: ((False, 189, number), f"/dev/{name}") for number, name in enumerate(("usb1", "1-3"))}
A, B, BOOTLOADER = ("0403:6001", "A"), ("0403:6001", "B"), ("0483:df11", "")


def bench_with(**selectors):
    return FakeBench(targets={name: {"usb": one, "tags": "pool"} for name, one in selectors.items()})


def plug(bench, devices, driven=("1.0",)):
    """`devices` has the ID and the serial of all that is plugged in, by port."""
    usb = ({"port": port, "id": usb_id, "serial": serial} for port, (usb_id, serial) in devices.items())
    found = tuple(Cable(one, "", {}, frozenset(driven)) for one in usb)
    bench.hardware = Hardware(bench.config, Scan(found, hubs=HUBS))
    bench.settle()
    return [cable.usb["port"] for cable in bench.hardware.cables(["a"])]


def release(bench, lease):
    bench.release("root", lease)
    bench.settle()


def test_an_id_covers_a_cable_before_and_after_its_firmware():
    for configured in ("03FD:0008", "03fd:0013"):
        for present in ("03fd:0008", "03fd:0013"):
            assert plug(bench_with(a={"id": configured}), {"1-1": (present, ""), "1-2": ("09fb:6010", "")}) == ["1-1"]


def test_a_port_stays_its_targets_for_a_bootloader_however_late_and_after_the_lease():
    bench = bench_with(a={"serial": "A"})
    plug(bench, {"1-1": A})
    lease = bench.take("alice", "a", ttl=7200)
    assert plug(bench, {"1-2": BOOTLOADER}) == []
    bench.wait(3600)
    assert plug(bench, {"1-1": BOOTLOADER}) == ["1-1"]
    release(bench, lease)
    (shown,) = reports.of_targets(bench, ["a"], {})
    assert (shown["absent"], shown["stand_ins"]) == ([], ["USB id 0483:df11 port 1-1 stands in for USB serial A"])
    assert "USB serial A isn't there" in refusal(bench.ask, "bob", tag="pool")


def test_a_port_is_forgotten_when_the_cable_moves_or_another_targets_takes_it_and_a_hub_is_no_stand_in():
    bench = bench_with(a={"serial": "A"}, b={"serial": "B"})
    steps = [{"1-1": A}, {"1-1": B}, {}, {"1-1": BOOTLOADER}, {"1-2": A}, {"1-3": A, "1-2": BOOTLOADER}]
    assert [plug(bench, step) for step in steps] == [["1-1"], [], [], [], ["1-2"], ["1-3"]]
    assert plug(bench, {"1-3": ("0409:55aa", "")}) == []


def test_a_lease_stays_with_its_cable_when_a_twin_is_plugged_in():
    bench = bench_with(a={"serial": "A"})
    plug(bench, {"1-2": A})
    lease = bench.take("alice", "a")
    steps = [{"1-1": A, "1-2": A}, {"1-1": A}, {"1-1": A, "1-2": BOOTLOADER}, {"1-1": A, "1-4": A}]
    assert [plug(bench, step) for step in steps] == [["1-2"], [], ["1-2"], ["1-4"]]
    assert bench.hardware.other_ports(["a"]) == {"1-1"}
    waiter = bench.ask("bob", "a", wait=True)
    release(bench, lease)
    assert refusal(bench.claim, waiter).startswith("ambiguous_cable")


def test_a_selector_that_matches_two_cables_is_a_problem():
    bench = bench_with(a={"id": "0403:6001"}, b={"serial": "b"})
    plug(bench, {"1-1": A, "1-2": B})
    hardware = bench.hardware
    assert (hardware.problem("a").code, hardware.problem("b")) == ("ambiguous_cable", None)
    assert hardware.other_ports(["b"]) == {"1-1"}


def test_only_drivers_that_went_during_the_lease_are_put_back():
    bench = bench_with(a={"serial": "A"})
    plug(bench, {"1-1": A}, driven=["1.0", "1.1"])
    plug(bench, {"1-1": A}, driven=["1.1"])  # As a vendor's udev rule does.
    lease = bench.take("alice", "a")
    plug(bench, {"1-1": A}, driven=[])
    assert cables.driven_interfaces(bench, lease) == ["1-1:1.1"]


def test_a_targets_hubs_are_all_above_it_also_while_it_is_switched_off():
    bench = bench_with(a={"serial": "A"}, b={"port": "1-1"})
    for devices in ({"1-3.2": A}, {}):
        plug(bench, devices)
        assert [sorted(bench.hardware.hubs(name).values()) for name in "ab"] == [
            ["/dev/1-3", "/dev/usb1"],
            ["/dev/usb1"],
        ]
