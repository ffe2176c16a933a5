"""The tarball, a git URL and the wheel: what they hold, and that each works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from lab import wheels
from lab.host import CHECKOUT, run
from lab.probes import EACCES, EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, RUN, SITE
from tests.sandboxes import OUTSIDE_POLICY

SHIPPED = ("CHANGELOG.md", "LICENSE", "README.md", "bin/", "bpf/", "docs/", "meta/", "playbooks/", "plugins/", "roles/")
SANITY_IGNORES = "tests/sanity/"
COLLECTION = "ansible_collections/benchlease/confine"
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
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=CHECKOUT, check=True
    )
    return directory


def test_each_holds_only_what_it_should(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as tarball, zipfile.ZipFile(next(built.glob("*.whl"))) as wheel:
        in_tarball = {entry.name for entry in tarball if entry.isfile() and not entry.name.startswith(SANITY_IGNORES)}
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
        version = json.load(tarball.extractfile("MANIFEST.json"))["collection_info"]["version"]
    assert in_tarball == shipped() | {"MANIFEST.json", "FILES.json"}
    assert in_wheel == {f"{COLLECTION}/{name}" for name in (*shipped(), "galaxy.yml")}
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
        options = {"cwd": tmp_path / COLLECTION, "env": environment, "stdin": subprocess.DEVNULL, "text": True}
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr


def become_control_node(bench, core, built, scratch):
    """Of itself, over ssh. This machine's Python may be too old for the newest ansible-core."""
    wheels.install(bench, "/opt/control", core)
    wheels.upload(bench, built, "/srv/built")
    for name in tree():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, scratch / name)
    wheels.upload(bench, scratch, "/srv/repository")
    login = {"ansible_pipelining": True, "ansible_python_interpreter": "/usr/bin/python3", "ansible_host": "localhost"}
    bench.run("cat >benches.yml", stdin=json.dumps({"all": {"hosts": {"itself": SITE | login}}}))
    bench.run("""set -e; lab-import-busybox
        ssh-keygen -qN '' -t ed25519 -f .ssh/id_ed25519; cat .ssh/id_ed25519.pub >>.ssh/authorized_keys
        ssh-keyscan localhost >.ssh/known_hosts
        cd /srv/repository; git init -q; git add .; git -c user.name=lab -c user.email=lab@localhost commit -qm All""")


@pytest.mark.parametrize("core", ["oldest-core", pytest.param("newest-core", marks=pytest.mark.long)])
def test_each_gives_a_lease_and_a_sandbox(bare_bench, built, tmp_path, core):
    def control(command):
        return bare_bench.run(f"export LC_ALL=C.UTF-8 PATH=/opt/control/bin:$PATH; {command}").stdout

    become_control_node(bare_bench, core, built, tmp_path)
    for install in (
        "ansible-galaxy collection install /srv/built/*.tar.gz",
        "ansible-galaxy collection install git+file:///srv/repository",
        "pip install --no-index /srv/built/*.whl",
    ):
        control(f"rm -rf .ansible/collections; {install}")
        unwanted = "-path '*/confine/tests/*' ! -path '*/tests/sanity*' -o -path '*/confine/lab'"
        assert control(f"find .ansible/collections /opt/control {unwanted}; :") == ""
        assert "changed=2" in control("ansible-playbook -i benches.yml benchlease.confine.site")
        with shell(bare_bench, "alice", RUN) as lease:
            assert (lease.ask(open_command(BOARD)), try_open(bare_bench, BOARD, "bob")) == (OPENS, EPERM)
        for path, answer in (("/dev/gpu0", OPENS), (OUTSIDE_POLICY, EACCES)):
            assert (
                bare_bench.run("benchlease sandbox exec trainer -- sh", stdin=open_command(path)).stdout.strip()
                == answer
            )
        if not install.startswith("pip"):
            bare_bench.run("docker rm -fv trainer; benchlease confine teardown --remove")

    assert control("benchlease run kv260 --host localhost -- echo held; command -v benchlease").split() == [
        *("held", "/opt/control/bin/benchlease")
    ]
    assert "kv260" in control("ansible-playbook -i benches.yml benchlease.confine.status -e benchlease_page=page.html")
    control("ansible-playbook -i benches.yml benchlease.confine.discover && test -s page.html -a -s host_vars.draft/*")
