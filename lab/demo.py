"""Run `site` on a disposable bench, then show a lease and a sandbox at work. Every answer is the bench's own."""

import os
import subprocess
import sys

from plugins.module_utils._benchlease.cdi.paths import SUPERVISOR

from . import Bench, LabError, new_bench, playbooks, progress
from .probes import EACCES, EPERM, OPENS, open_command, shell, try_open, try_open_as_service

BOARD, OTHER_BOARD = "/dev/lab/kv260", "/dev/lab/arty"
OUTSIDE_POLICY = "/sys/class/net/lo/address"


def show(what: str, answer: str, expected: str) -> None:
    print(f"  {what:50}{answer}", flush=True)
    if expected not in answer:
        raise LabError(f"expected {expected!r} there")


def show_lease(bench: Bench) -> None:
    print("\nalice runs: benchlease run kv260 --purpose bring-up -- sh")
    with shell(bench, "alice", "benchlease run kv260 --purpose bring-up --") as lease:
        show("kv260, inside her lease", lease.ask(open_command(BOARD)), OPENS)
        show("kv260, for bob", try_open(bench, BOARD, "bob"), EPERM)
        show("kv260, for alice's other login", try_open(bench, BOARD, "alice"), EPERM)
        show("kv260, for a system service of root's", try_open_as_service(bench, BOARD), EPERM)
        show("arty, another target, for bob", try_open(bench, OTHER_BOARD, "bob"), OPENS)
        second = bench.run("benchlease run kv260 -- true", "bob", check=False)
        show("bob's own `benchlease run kv260`", f"exits {second.returncode}", "exits 75")
        print(f"    {second.stderr.splitlines()[0]}")
    show("kv260, for bob, once her command has ended", try_open(bench, BOARD, "bob"), OPENS)


def show_sandbox(bench: Bench) -> None:
    print("\nA sandbox with the CDI device lab.example/gpu=0, from an image that holds only busybox")
    library = "/vendor/lib/liblabgpu.so.1"
    script = [*map(open_command, ("/dev/gpu0", library, OUTSIDE_POLICY, SUPERVISOR)), "id -G"]
    options = {"name": "demo", "image": "lab/busybox", "cdi_devices": ["lab.example/gpu=0"], "detach": False}
    result = playbooks.task(bench, "docker_gpu_sandbox", {**options, "command": ["sh", "-c", "\n".join(script)]})
    if "code" in result:
        raise LabError(result["msg"])
    node, mount, outside, supervisor, groups = result["output"].splitlines()
    plain = bench.run("docker run --rm -i --network none -u 65534 lab/busybox", stdin=open_command(OUTSIDE_POLICY))
    show("its device node, /dev/gpu0", node, OPENS)
    show(f"its library, {library}", mount, OPENS)
    show("its groups, with the spec's 44", groups, "44")
    show(f"{OUTSIDE_POLICY}, outside the policy", outside, EACCES)
    show("the same, in a plain container of the same user", plain.stdout.strip(), OPENS)
    show("the supervisor's directory", supervisor, EACCES)


def main() -> None:
    progress("Booting a disposable bench")
    with new_bench(f"demo-{os.getpid()}") as bench:
        bench.run("lab-import-busybox")
        progress(f"Running {playbooks.SITE} on it, over ssh")
        site = playbooks.playbook_command(bench, playbooks.SITE, "-e", playbooks.SITE_VARS)
        if subprocess.run(site, stdin=subprocess.DEVNULL, check=False).returncode:
            raise LabError("the playbook failed")
        show_lease(bench)
        show_sandbox(bench)
    print("\nThe bench is gone again. To set up real ones: ./run-site INVENTORY")


try:
    main()
except LabError as error:
    sys.exit(f"lab: {error}")
