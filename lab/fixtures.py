"""pytest fixtures. A bench that can't start is an error, never a skip."""

import os
from collections import Counter
from collections.abc import Iterator

import pytest

from . import Bench, LabError, OldQemuBench, QemuBench, modules, new_bench, playbooks, releases

SLOW_BENCHES = ("old_bench", "qemu_bench")
SHARED_IN_A_FILE = ("bench", "rolled_out", "built")


@pytest.fixture
def bare_bench() -> Iterator[Bench]:
    """A bench of the test's own, with nothing of benchlease on it."""
    with new_bench(f"bare-{os.getpid()}") as bench:
        yield bench


@pytest.fixture(scope="module")
def bench(request: pytest.FixtureRequest) -> Iterator[Bench]:
    """A bench with the leases and the sandbox of site-vars.yml, shared by one file's tests."""
    with new_bench(f"site-{os.getpid()}") as bench:
        releases.install(bench)
        if not request.node.get_closest_marker("no_containers"):
            bench.run("lab-import-busybox")
            if "code" in (result := modules.run(bench, "docker_gpu_sandbox", releases.SITE["benchlease_sandboxes"][0])):
                raise LabError(result["msg"])
        yield bench


@pytest.fixture(scope="session")
def qemu_bench() -> Iterator[Bench]:
    """One in QEMU, with udev, cgroup controllers and two cables. All files share it, since it is slow to boot."""
    with QemuBench(f"qemu-{os.getpid()}") as bench:
        releases.install(bench)
        yield bench


@pytest.fixture(scope="session")
def old_bench() -> Iterator[Bench]:
    """The same with Linux 5.10 and Python 3.9, which Ansible sets up."""
    with OldQemuBench(f"old-{os.getpid()}") as bench:
        playbooks.play(bench, playbooks.SITE, "-e", '{"benchlease_sandboxes": []}')
        yield bench


def _slow_bench_of(item: pytest.Function) -> str:
    return next((name for name in SLOW_BENCHES if name in item.fixturenames), "")


def _group_of(item: pytest.Function) -> str:
    is_shared = not set(SHARED_IN_A_FILE).isdisjoint(item.fixturenames) and "bare_bench" not in item.fixturenames
    return _slow_bench_of(item) or (item.path.stem if is_shared or "unit" in item.path.parts else "")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Tests that share a bench go to one worker. The slow benches go first, and tests that share none fill the gaps."""
    sizes = Counter(map(_group_of, items))
    sizes[""] = 0
    items.sort(key=lambda item: (_slow_bench_of(item) or "~", -sizes[_group_of(item)], _group_of(item)))
    for item in items:
        if group := _group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
        if _slow_bench_of(item):
            item.add_marker(pytest.mark.long)
