"""Which nodes are a GPU's own, and how a job is told of its GPUs, with specs in the vendors' shapes."""

import json
from dataclasses import replace

import pytest

from lab import gpu_hosts
from plugins.module_utils._benchlease.client.containers import end_of_verb
from plugins.module_utils._benchlease.hardware import engine_settings
from plugins.module_utils._benchlease.hardware import gpus as specs
from plugins.module_utils._benchlease.install import suggestions
from plugins.module_utils._benchlease.rules import gpus
from plugins.module_utils._benchlease.rules.bench import Clock, Mode
from plugins.module_utils._benchlease.rules.targets import Hardware, Scan
from tests.rules import FakeBench, refusal

NUMBERS = {}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Gives a bench that has a spec, and a target for each of these names."""
    monkeypatch.setattr(engine_settings, "DEFAULT_SPEC_DIRS", [str(tmp_path)])

    def with_spec(spec, *names, bench=None):
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        config = FakeBench.config_with({name.replace(":", "-"): {"cdi": f"{spec['kind']}={name}"} for name in names})
        bench = bench or FakeBench()
        found = specs.resolve(specs.ids_in(config))
        for path in (path for gpu in found.values() for path in gpu.nodes):
            NUMBERS.setdefault(path, (False, 60, len(NUMBERS)))
        bench.hardware, bench.mode = Hardware(config, Scan(paths=dict(NUMBERS), gpus=found)), Mode("", "full")
        bench.settle()
        return bench

    return with_spec


def test_a_node_that_different_gpus_have_in_common_is_shared_unless_there_is_only_one(host):
    bench = host(gpu_hosts.amd(), "0", "1", "all")
    assert (bench.take("alice", "0").user, bench.take("bob", "1").user) == ("alice", "bob")
    assert "shares hardware" in refusal(bench.ask, "bob", "all")
    assert not any("/dev/kfd" in bench.hardware.nodes(name).values() for name in ("0", "all"))
    assert len(host(gpu_hosts.amd(1), "0").hardware.nodes("0")) == 3


@pytest.mark.parametrize("cards", [range(8), [7]], ids=["among others", "the only card"])
def test_mig_instances_of_one_card_exclude_each_other(host, cards):
    first, second = (f"{len(cards) - 1}:{n}" for n in (0, 1))
    bench = host(gpu_hosts.nvidia(cards), first, second)
    bench.take("alice", name := first.replace(":", "-"))
    assert "shares hardware" in refusal(bench.ask, "bob", second.replace(":", "-"))
    assert gpus.variables(bench, [name])["CUDA_VISIBLE_DEVICES"] == gpu_hosts.uuid("MIG", 0)


def test_an_alias_is_the_same_gpu_and_a_draft_has_the_uuid(host):
    alias = gpu_hosts.uuid("GPU", 2)
    bench = host(gpu_hosts.nvidia(), "2", alias)
    bench.take("alice", "2")
    assert "shares hardware" in refusal(bench.ask, "bob", alias)
    draft = suggestions.with_gpus({}, specs.available())
    assert (len(draft), draft["gpu2"]["cdi"]) == (9, [f"nvidia.com/gpu={alias}"])


def test_a_lease_stays_on_its_card_when_the_indices_shift_until_it_ends_or_the_host_reboots(host):
    def card_of_1():
        return min(path for path in bench.hardware.nodes("1").values() if "nvidia" in path)

    bench = host(gpu_hosts.nvidia(), "0", "1")
    lease = bench.take("alice", "1", ttl=3600)
    host(gpu_hosts.nvidia(range(1, 8)), "0", "1", bench=bench)
    assert (card_of_1(), "0 shares hardware with 1" in refusal(bench.ask, "bob", "0")) == ("/dev/nvidia1", True)
    bench.clock = Clock(bench.clock.now, "second", bench.clock.now)
    bench.settle()
    assert card_of_1() == "/dev/nvidia2"
    host(gpu_hosts.nvidia(), "0", "1", bench=bench)
    bench.release("root", lease)
    bench.settle()
    assert card_of_1() == "/dev/nvidia1"


def test_the_variables_count_the_cards_that_the_job_can_open(host):
    def cuda(names, enclosing=()):
        return gpus.variables(bench, names, enclosing)["CUDA_VISIBLE_DEVICES"]

    bench = host(gpu_hosts.nvidia(), *"123456")  # Card 0 is no target's, so it stays open.
    assert [cuda(["3"]), cuda(["5", "3"]), cuda(["3"], enclosing=["2"])] == ["1", "1,2", "2"]
    bench.mode = replace(bench.mode, variant=None)
    assert cuda(["3", "5"]) == "3,5"
    bench = host(gpu_hosts.amd(), *"123")
    assert gpus.variables(bench, ["2", "3"]) == {
        "ROCR_VISIBLE_DEVICES": "1,2",
        **dict.fromkeys(("HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "CUDA_VISIBLE_DEVICES"), "0,1"),
    }
    assert gpus.variables(FakeBench(), ["kv260"]) == {}


def test_the_engines_own_directories_come_after_the_default_ones(tmp_path, monkeypatch):
    (docker := tmp_path / "daemon.json").write_text('{"cdi-spec-dirs": ["/srv/cdi", "/etc/cdi"]}')
    (podman := tmp_path / "containers.conf").write_text('#cdi_spec_dirs = ["/no"]\ncdi_spec_dirs = [\n  "/opt/cdi",\n]')
    monkeypatch.setattr(engine_settings, "DOCKER_CONFIG", str(docker))
    monkeypatch.setattr(engine_settings, "PODMAN_CONFIG", str(podman))
    assert engine_settings.spec_dirs() == ["/var/run/cdi", "/opt/cdi", "/srv/cdi", "/etc/cdi"]
    assert engine_settings.takes_slices()
    docker.write_text('{"exec-opts": ["native.cgroupdriver=cgroupfs"]}')
    assert not engine_settings.takes_slices()


@pytest.mark.parametrize(
    "line",
    [
        "run ^ --rm x run",
        "container create ^ x",
        "-H run -D --log-level=x -lx run ^ x",
        "exec box run",
        "compose run x",
    ],
)
def test_the_shim_puts_its_option_only_after_the_verb_that_makes_a_container(line):
    assert end_of_verb(line.replace("^", "").split()) == (line.split().index("^") if "^" in line else 0)
