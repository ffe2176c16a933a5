"""Disposable benches for the demo, the tests, the benchmarks and molecule."""

import os

from .bench import Bench
from .host import LabError, progress
from .namespaces import NamespaceBench, NewNamespaceBench, missing_kernel_feature
from .qemu import OldQemuBench, QemuBench

__all__ = [
    "Bench",
    "LabError",
    "NamespaceBench",
    "NewNamespaceBench",
    "OldQemuBench",
    "QemuBench",
    "new_bench",
    "progress",
]


def new_bench(name: str, kind: str | None = None) -> Bench:
    """A bench of this kind, or of the fastest kind that this machine can run."""
    kind = kind or os.environ.get("BENCHLEASE_LAB_KIND")
    if kind:
        if kind not in Bench.kinds():
            raise LabError(f"unknown kind of bench {kind!r}; the kinds are {', '.join(Bench.kinds())}")
        return Bench.kinds()[kind](name)
    if missing := missing_kernel_feature():
        progress(f"This kernel lacks {missing}, so a QEMU bench stands in (slower)")
        return QemuBench(name)
    return NamespaceBench(name)
