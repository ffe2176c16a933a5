"""Drafting targets from what is plugged in."""

import yaml

from plugins.module_utils._benchlease.config.settings import checked_config
from plugins.module_utils._benchlease.install import cables, suggestions
from plugins.module_utils._benchlease.kernel import usb
from plugins.module_utils._benchlease.rules.targets import Gpu


def plug(monkeypatch, *devices):
    """QEMU emulates only one kind of cable."""
    monkeypatch.setattr(usb, "devices", lambda: [dict(zip(("port", "id", "serial"), d, strict=True)) for d in devices])


def test_a_draft_goes_by_port_where_a_serial_will_not_do(monkeypatch):
    ids = [("1-1", "0403:6010", "0123"), ("1-2", "0403:6010", "SAME"), ("1-3", "0403:6010", "SAME")]
    plug(monkeypatch, *ids, ("1-4", "1366:0101", "{{ x }}"), ("1-5", "03fd:0013", "X"), ("1-6", "046d:c077", "MOUSE"))
    selectors = [target["usb"][0] for target in cables.survey({})["targets"].values()]
    assert selectors == [{"serial": "0123"}, *({"port": f"1-{n}"} for n in (2, 3, 4, 5))]


def test_a_draft_has_each_gpu_once():
    def device(*paths):
        return Gpu(dict.fromkeys(f"/dev/{path}" for path in paths))

    names = {"all": device("n0", "n1"), "0": device("n0"), "GPU-5e1f": device("n0"), "1": device("n1")}
    names |= {"1:0": device("n1", "cap3"), "shared-only": device()}
    resolved = {f"nvidia.com/gpu={name}": nodes for name, nodes in names.items()}
    draft = suggestions.with_gpus({}, resolved | {"b.example/gpu=0": device("b"), "c.example/npu=all": device("c")})
    assert {name: target["cdi"] for name, target in checked_config({"targets": draft})["targets"].items()} == {
        "gpu0": ["b.example/gpu=0"],
        "npu-all": ["c.example/npu=all"],
        "gpu0-2": ["nvidia.com/gpu=GPU-5e1f"],
        "gpu1": ["nvidia.com/gpu=1"],
    }


def test_a_draft_keeps_each_setting_of_the_benchs_targets(monkeypatch):
    plug(monkeypatch)
    hooked = {"before_lease": "on", "after_lease": ["off"], "hook_timeout": "90s", "env": {"A": ""}, "grace": "2m"}
    hooked |= {"max_duration": "8h", "idle_limit": "30m", "ports": 2}
    given = {"a": {"holds": "a", "grace": 0, "private_ports": []}, "b": {"holds": "b", "private_ports": 1, **hooked}}
    targets = checked_config({"targets": given})["targets"]
    draft = yaml.safe_load("\n".join(cables.as_yaml(cables.survey(targets)["targets"])))
    assert checked_config(draft)["targets"] == targets
