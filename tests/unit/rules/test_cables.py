"""Which cable a target means. QEMU emulates only one kind."""

from plugins.module_utils._benchlease.config.settings import checked_config
from plugins.module_utils._benchlease.rules.targets import Cable, Hardware, Scan, Sighting


def hardware(*devices, **selectors):
    cables = tuple(Cable(dict(zip(("port", "id", "serial"), device, strict=True)), "", {}) for device in devices)
    return Hardware(checked_config({"targets": {name: {"usb": one} for name, one in selectors.items()}}), Scan(cables))


def test_an_id_covers_a_cable_before_and_after_its_firmware():
    for configured in ("03FD:0008", "03fd:0013"):
        for present in ("03fd:0008", "03fd:0013"):
            bench = hardware(("1-1", present, ""), ("1-2", "09fb:6010", ""), a={"id": configured})
            assert [cable.usb["port"] for cable in bench.cables(["a"])] == ["1-1"]


def test_a_newcomer_in_the_port_is_not_the_cable_if_it_is_late_or_another_targets():
    def is_followed(serial, gone):
        bench = hardware(("1-1", "1234:0001", serial), a={"serial": "A"}, b={"serial": "B"})
        followed = bench.follow(["a"], {"USB serial A": Sighting("1-1", 100 - gone)}, uptime=100)[1]
        return bool(Hardware(bench.config, bench.scan, followed).cables(["a"]))

    assert [is_followed("NEW", 1), is_followed("NEW", 60), is_followed("B", 1)] == [True, False, False]


def test_a_selector_that_matches_two_cables_is_a_problem():
    bench = hardware(("1-1", "0403:6001", "A"), ("1-2", "0403:6001", "B"), a={"id": "0403:6001"}, b={"serial": "b"})
    assert (bench.problem("a").code, bench.problem("b"), bench.other_ports(["b"])) == ("ambiguous_cable", None, {"1-1"})
