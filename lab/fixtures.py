"""pytest fixtures. A bench that can't start is an error, never a skip."""

import os
from collections.abc import Iterator

import pytest

from . import Bench, QemuBench, new_bench, playbooks


def _running(bench: Bench, with_site: bool) -> Iterator[Bench]:
    with bench:
        if with_site:
            bench.run("lab-import-busybox")
            playbooks.play(bench)
        yield bench


@pytest.fixture
def bare_bench() -> Iterator[Bench]:
    """A bench of the test's own, with nothing of benchlease on it."""
    yield from _running(new_bench(f"bare-{os.getpid()}"), with_site=False)


@pytest.fixture(scope="module")
def bench() -> Iterator[Bench]:
    """A bench that `site` has set up, shared by one file's tests."""
    yield from _running(new_bench(f"site-{os.getpid()}"), with_site=True)


@pytest.fixture(scope="session")
def qemu_bench() -> Iterator[Bench]:
    """The same in QEMU, with udev, cgroup controllers and two cables. All files share it, since it is slow to boot."""
    yield from _running(QemuBench(f"qemu-{os.getpid()}"), with_site=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Tests that share a bench go to one worker, and the slow bench's go first."""
    items.sort(key=lambda item: "qemu_bench" not in item.fixturenames)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("qemu" if "qemu_bench" in item.fixturenames else item.path.stem))
