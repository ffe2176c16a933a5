"""The README's and the guides' commands print what the manual shows."""

import pytest

from lab import gpu_hosts, releases
from tests import manual


@pytest.fixture
def gpu_host(bare_bench):
    bare_bench.run("lab-import-busybox; docker tag lab/busybox busybox; usermod -aG docker alice")
    gpu_hosts.install(bare_bench, gpu_hosts.nvidia())
    return bare_bench


def test_the_readme(gpu_host):
    gpu_host.run("mknod -m 666 /dev/ttyUSB0 c 60 188")
    releases.install(gpu_host, {"users": ["alice", "bob"], "targets": {"kv260": {"devices": ["/dev/ttyUSB0"]}}})
    assert manual.replay(gpu_host, "README.md") > 4


@pytest.mark.long
def test_the_gpu_guide(gpu_host):
    manual.install_as_in("docs/gpu-guide.md", gpu_host)
    assert manual.replay(gpu_host, "docs/gpu-guide.md") > 9


def test_the_fpga_guide(qemu_bench):
    # With no denials on record, and with the cables' ttys in their order.
    qemu_bench.run("benchlease confine teardown --force")
    qemu_bench.run(
        "cd /sys/bus/usb/drivers/usb; for f in unbind bind; do echo 1-1 >$f; echo 1-2 >$f; done; udevadm settle"
    )
    try:
        manual.install_as_in("docs/fpga-guide.md", qemu_bench)
        assert manual.replay(qemu_bench, "docs/fpga-guide.md") > 9
    finally:
        releases.install(qemu_bench, releases.SITE | {"lease_confine_force": True})
