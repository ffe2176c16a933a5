"""The ledger's history, following a cable, and drafting targets."""

from plugins.module_utils._benchlease.install import suggestions
from plugins.module_utils._benchlease.install.settings import checked_config
from plugins.module_utils._benchlease.kernel import usb
from plugins.module_utils._benchlease.lease import cables, ledger, targets
from plugins.module_utils._benchlease.lease.locations import Places


def test_the_history_is_bounded_and_filters_by_whole_names(tmp_path):
    with ledger.Ledger(Places("", str(tmp_path), "", [], {})) as opened:
        for number in range(ledger.MAX_HISTORY + 3):
            opened.record("drained", ["kv260", "arty"] if number % 2 else ["kv2"], "alice", str(number))
        assert opened.history([], "", 2 * ledger.MAX_HISTORY)[0]["detail"] == "3"
        assert [row["targets"] for row in opened.history(["kv2"], "alice", 2)] == ["kv2", "kv2"]
        assert opened.history([], "bob", 1) == []


def plug(monkeypatch, *devices):
    """QEMU emulates only one kind of cable."""
    monkeypatch.setattr(usb, "devices", lambda: [dict(zip(("port", "id", "serial"), d, strict=True)) for d in devices])


def hardware(**selectors):
    return targets.Hardware(checked_config({"targets": {name: {"usb": one} for name, one in selectors.items()}}), "")


def test_an_id_covers_a_cable_before_and_after_its_firmware(monkeypatch):
    for configured in ("03FD:0008", "03fd:0013"):
        for present in ("03fd:0008", "03fd:0013"):
            plug(monkeypatch, ("1-1", present, ""), ("1-2", "09fb:6010", ""))
            assert [cable["port"] for cable in hardware(a={"id": configured}).cables("a")] == ["1-1"]


def test_a_newcomer_in_the_port_is_not_the_cable_if_it_is_late_or_another_targets(monkeypatch):
    def is_followed(serial, gone):
        plug(monkeypatch, ("1-1", "1234:0001", serial))
        bench = hardware(a={"serial": "A"}, b={"serial": "B"})
        bench.follow(["a"], {"USB serial A": ["1-1", targets.time.monotonic() - gone]})
        return bool(bench.cables("a"))

    assert [is_followed("NEW", 1), is_followed("NEW", 60), is_followed("B", 1)] == [True, False, False]


def test_a_draft_goes_by_port_where_a_serial_will_not_do(monkeypatch):
    ids = [("1-1", "0403:6010", "0123"), ("1-2", "0403:6010", "SAME"), ("1-3", "0403:6010", "SAME")]
    plug(monkeypatch, *ids, ("1-4", "1366:0101", "{{ x }}"), ("1-5", "03fd:0013", "X"), ("1-6", "046d:c077", "MOUSE"))
    selectors = [target["usb"][0] for target in cables.survey({})["targets"].values()]
    assert selectors == [{"serial": "0123"}, *({"port": f"1-{n}"} for n in (2, 3, 4, 5))]


def test_long_entries_cannot_fill_the_disk(tmp_path):
    with ledger.Ledger(Places("", str(tmp_path), "", [], {})) as opened:
        for number in range(400):
            opened.record("queued", ["a-long-name" * 5] * 4096, "alice", str(number))
        kept = opened.history([], "", 400)
        opened._db.commit()
    assert (kept[-1]["detail"], 200 < len(kept) < 400) == ("399", True)
    assert (tmp_path / "ledger.sqlite3").stat().st_size < 1.01 * ledger.MAX_BYTES


def test_a_draft_has_each_gpu_once():
    def device(*paths):
        return {"nodes": [[f"/dev/{path}", False, 0, 0] for path in paths]}

    names = {"all": device("n0", "n1"), "0": device("n0"), "GPU-5e1f": device("n0"), "1": device("n1")}
    names |= {"1:0": device("n1", "cap3"), "shared-only": device()}
    resolved = {f"nvidia.com/gpu={name}": nodes for name, nodes in names.items()}
    draft = suggestions.with_gpus({}, resolved | {"b.example/gpu=0": device("b"), "c.example/npu=all": device("c")})
    assert {name: target["cdi"] for name, target in checked_config({"targets": draft})["targets"].items()} == {
        "gpu0": ["b.example/gpu=0"],
        "npu-all": ["c.example/npu=all"],
        "gpu0-2": ["nvidia.com/gpu=0"],
        "gpu1": ["nvidia.com/gpu=1"],
    }
