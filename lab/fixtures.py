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


@pytest.fixture(scope="module")
def qemu_bench() -> Iterator[Bench]:
    """The same in QEMU, with udev and two cables."""
    yield from _running(QemuBench(f"qemu-{os.getpid()}"), with_site=True)
