"""The tarball, a git URL and the wheel: what they hold, and that each works away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from lab import playbooks
from lab.host import CHECKOUT, run, wait_until
from lab.probes import EACCES, EPERM, OPENS, Shell, open_command, rogue_loop, shell, try_open
from lab.python import build_wheel
from lab.releases import FIRST_RELEASE
from plugins.module_utils._benchlease.version import VERSION
from tests.leases import BOARD, OTHER_BOARD, RUN, SITE
from tests.sandboxes import OUTSIDE_POLICY

pytestmark = pytest.mark.long

SHIPPED = ("CHANGELOG.md", "LICENSE", "README.md", "bin/", "bpf/", "docs/", "meta/", "playbooks/", "plugins/", "roles/")
SANITY_IGNORES = "tests/sanity/"
COLLECTION = "ansible_collections/benchlease/confine"
SITE_PLAY = "ansible-playbook -e @site-vars.json benchlease.confine.site"
# The others first fetch a script from the internet.
OFFLINE_SANITY = """action-plugin-docs compile empty-init ignores line-endings no-assert no-get-exception
    no-illegal-filenames no-smart-quotes replace-urlopen shebang symlinks use-argspec-type-path use-compat-six"""


def tree():
    listed = run("git", "-C", CHECKOUT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines()
    return [name for name in listed if (CHECKOUT / name).exists()]


def shipped():
    return {name for name in tree() if name.startswith(SHIPPED)}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Both are built from the checkout as it is, with its caches and tools."""
    directory = tmp_path_factory.mktemp("built")
    run("ansible-galaxy", "collection", "build", "--output-path", directory, CHECKOUT)
    build_wheel(directory)
    return directory


def test_each_holds_only_what_it_should(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as tarball, zipfile.ZipFile(next(built.glob("*.whl"))) as wheel:
        in_tarball = {entry.name for entry in tarball if entry.isfile() and not entry.name.startswith(SANITY_IGNORES)}
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
        version = json.load(tarball.extractfile("MANIFEST.json"))["collection_info"]["version"]
    assert in_tarball == shipped() | {"MANIFEST.json", "FILES.json"}
    package = {name.removeprefix("python/") for name in tree() if name.startswith("python/")}
    assert in_wheel == {f"{COLLECTION}/{name}" for name in (*shipped(), "galaxy.yml")} | package
    assert f"-{version}-" in wheel.filename


def test_the_tarball_passes_the_sanity_tests_and_the_lint_of_its_documentation(built, tmp_path):
    with tarfile.open(next(built.glob("*.tar.gz"))) as tarball:
        tarball.extractall(tmp_path / COLLECTION)
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    environment = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path), "HOME": str(tmp_path)}
    for command in (
        ["ansible-test", "sanity", "--python", python, *(f"--test={name}" for name in OFFLINE_SANITY.split())],
        ["antsibull-docs", "lint-collection-docs", "--plugin-docs", "--disallow-unknown-collection-refs", "."],
    ):
        options = {
            "cwd": tmp_path / COLLECTION,
            "env": environment,
            "stdin": subprocess.DEVNULL,
            "text": True,
            "timeout": playbooks.SECONDS,
        }
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr


def control_node(bench, home):
    """Runs shell commands in `home`, with the tools but without the checkout's own copy of the collection."""
    (home / "site-vars.json").write_text(json.dumps(SITE))
    environment = os.environ | {
        "HOME": str(home),
        "ANSIBLE_COLLECTIONS_PATH": f"{home}/galaxy",
        "ANSIBLE_INVENTORY": str(bench.inventory),
        "PYTHONPATH": f"{home}/pip",
        "BENCHLEASE_SSH": f"ssh -F {bench.ssh_config}",
    }

    def control(command):
        options = {
            "cwd": home,
            "env": environment,
            "stdin": subprocess.DEVNULL,
            "text": True,
            "timeout": playbooks.SECONDS,
        }
        done = subprocess.run(command, shell=True, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return control


def copy_tree_to(directory):
    for name in tree():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, directory / name)


def test_each_gives_a_lease_and_a_sandbox(bare_bench, built, tmp_path):
    control = control_node(bare_bench, tmp_path)
    copy_tree_to(tmp_path / "repository")
    control("cd repository; git init -q; git add .; git -c user.name=lab -c user.email=lab@localhost commit -qm All")
    bare_bench.run("lab-import-busybox")
    for install in (
        f"ansible-galaxy collection install {built}/*.tar.gz",
        f"ansible-galaxy collection install git+file://{tmp_path}/repository",
        f"pip install --no-index --no-deps --target pip {built}/*.whl",
    ):
        control(f"rm -rf galaxy; {install}")
        unwanted = "-path '*/confine/tests/*' ! -path '*/tests/sanity*' -o -path '*/confine/lab'"
        assert control(f"find galaxy pip {unwanted}; :") == ""
        assert re.search("changed=[23] ", control(SITE_PLAY))  # The sandboxes' host only the first time.
        with shell(bare_bench, "alice", RUN) as lease:
            assert (lease.ask(open_command(BOARD)), try_open(bare_bench, BOARD, "bob")) == (OPENS, EPERM)
        for path, answer in (("/dev/gpu0", OPENS), (OUTSIDE_POLICY, EACCES)):
            assert (
                bare_bench.run("benchlease sandbox exec trainer -- sh", stdin=open_command(path)).stdout.strip()
                == answer
            )
        if not install.startswith("pip"):
            bare_bench.run("docker rm -fv trainer; benchlease confine teardown --remove")

    assert control(f"pip/bin/benchlease run kv260 --host {bare_bench.name} -- echo held") == "held\n"
    assert "kv260" in control("ansible-playbook benchlease.confine.status -e benchlease_page=page.html")
    control("ansible-playbook benchlease.confine.discover && test -s page.html -a -s host_vars.draft/*")


def test_it_replaces_the_first_release_with_each_kind_of_lease_intact(bare_bench, tmp_path):
    control, gpu = control_node(bare_bench, tmp_path), "/dev/lab/gpu0"
    targets = SITE["lease_confine_targets"] | {"gpu0": {"cdi": ["lab.example/gpu=0"]}}
    sandbox = SITE["benchlease_sandboxes"][0] | {"cdi_devices": [], "lease": {"targets": ["gpu0"]}}
    play = f"{SITE_PLAY} -e '{json.dumps({'lease_confine_targets': targets, 'benchlease_sandboxes': [sandbox]})}'"
    bare_bench.run("lab-import-busybox")
    control(f"mkdir first; git -C {CHECKOUT} archive {FIRST_RELEASE} | tar -C first -x")
    control(f"ansible-galaxy collection install ./first; {play}")
    copy_tree_to(tmp_path / "checkout")
    bare_bench.run("benchlease acquire arty --token-file t", "bob")
    from_here = f"{sys.executable} checkout/bin/benchlease status --host {bare_bench.name} --json; true"
    assert "Upgrade the bench" in control(from_here)
    with shell(bare_bench, "alice", RUN) as lease, shell(bare_bench, "carol") as rogue:
        state = "docker ps -q; benchlease log"
        before = bare_bench.run(state).stdout
        rogue.ask(f"{rogue_loop(BOARD, OTHER_BOARD, gpu)} & echo started")
        assert "was installed successfully" in control("ansible-galaxy collection install ./checkout")
        assert "changed=1" in control(f"{play} -e '{json.dumps({'benchlease_sandboxes': []})}'")
        assert (bare_bench.run(state).stdout, rogue.ask("touch stop; wait")) == (before, "opened 0 times")
        assert lease.ask(open_command(BOARD)) == OPENS
        for user, way, path in (
            ("bob", "run --token-file t", OTHER_BOARD),
            ("root", "sandbox exec trainer", "/dev/gpu0"),
        ):
            assert bare_bench.run(f"benchlease {way} -- sh", user, stdin=open_command(path)).stdout.strip() == OPENS
        assert bare_bench.run("pgrep -c 'keeper'; ! pgrep -f 'helper kee[p]'; ls -d /run/bench*").stdout.split() == [
            *("1", "/run/benchlease.socket")
        ]
        free = "for lock in /run/lock/benchlease/*; do flock -n $lock echo $lock; done"
        wait_until(lambda: bare_bench.run(free, check=False).stdout == "", "the keeper to have the flocks")
        assert lease.process.communicate("exit 7")[1].count("\n") == 1
        assert lease.process.returncode == 7
    # Its task gives the sandbox this release's defaults, and its GPU stays leased meanwhile.
    container, history = (bare_bench.run(line).stdout for line in ("docker ps -q", "benchlease log gpu0"))
    control(play)
    assert bare_bench.run("docker ps -q").stdout not in ("", container)
    assert (bare_bench.run("benchlease log gpu0").stdout, try_open(bare_bench, gpu, "root")) == (history, EPERM)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(bare_bench.ssh_command("benchlease --agent 1", "bob"), **streams) as agent:
        assert Shell(agent).ask('status {"verb": "status"}') == ""  # As the first release asks.
        answer = agent.stdout.readline()
    assert (answer.startswith('benchlease-reply {"error"'), "Upgrade this command" in answer) == (True, True)
    assert try_open(bare_bench, BOARD, "bob") == OPENS
    assert bare_bench.run("benchlease --version; ls /etc/sudoers.d").stdout.split() == [
        "benchlease",
        VERSION,
        "README",
        "~benchlease",
    ]
    info = playbooks.task(bare_bench, "lease_info", {})
    assert (info["version"], info["collection_version"]) == (VERSION, VERSION)
