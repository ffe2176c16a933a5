"""What the resolver derives is what the real daemon injects."""

import json
from collections import Counter
from random import Random

import pytest

from plugins.module_utils._benchlease.cdi.resolve import resolve
from plugins.module_utils._benchlease.errors import BenchleaseError
from tests.spec_generator import NAMES, spec_files

DIRECTORIES = ("/etc/cdi", "/var/run/cdi")
WRITE_FILES = "import json, sys; [open(p, 'w', newline='').write(t) for p, t in json.load(sys.stdin).items()]"
LIST_INJECTED = "find /dev/generated /generated ! -type d 2>/dev/null; true"


def injected(bench, devices):
    """None if Docker refuses."""
    flags = " ".join(f"--device {device}" for device in devices)
    done = bench.run(f"docker run --rm -i --network none {flags} lab/busybox", stdin=LIST_INJECTED, check=False)
    assert done.returncode == 0 or "unresolvable CDI devices" in done.stderr, done.stderr
    return None if done.returncode else sorted(done.stdout.split())


@pytest.mark.long
def test_generated_spec_directories(bench, tmp_path):
    random = Random(20270102)
    kinds = [f"generated.example/k{number}" for number in range(30)]
    files = {kind: spec_files(random, kind, DIRECTORIES) for kind in kinds}
    everything = {path: text for of_kind in files.values() for path, text in of_kind.items()}
    # Restarted, because the daemon notices new files only some time later.
    write = f'mkdir -p /run/cdi && python3 -c "{WRITE_FILES}" && systemctl restart docker'
    bench.run(write, stdin=json.dumps(everything))

    outcomes = Counter()
    for kind in kinds:
        root = tmp_path / kind
        for path, text in files[kind].items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).write_bytes(text.encode())
        for count in (1, 1, 2):
            devices = [f"{kind}={name}" for name in random.sample(NAMES, count)]
            try:
                result = resolve({"cdi_devices": devices, "spec_dirs": [f"{root}{d}" for d in DIRECTORIES]})
                derived = sorted(entry["path"] for entry in result["device_nodes"] + result["mounts"])
                outcomes["resolved"] += 1
            except BenchleaseError as error:
                derived = None
                outcomes[error.code] += 1
            assert derived == injected(bench, devices), (devices, files[kind])
    assert min(outcomes[name] for name in ("resolved", "missing_device", "malformed_spec", "ambiguous_device")) >= 3
