"""From a failure's output, or the kernel's audit records, to the path at fault."""

import pytest

from plugins.module_utils._benchlease.sandbox import advice, audit
from plugins.module_utils._benchlease.sandbox.driver.diagnosis import suspects


@pytest.mark.parametrize(
    ("line", "path", "is_write"),
    [
        ("PermissionError: [Errno 13] Permission denied: '/data/a b.bin'", "/data/a b.bin", None),
        ("PermissionError: [Errno 13] Permission denied: 'out'", "out", None),
        ("Error: EACCES: permission denied, mkdir '/app/.next'", "/app/.next", True),
        ('nginx: [emerg] mkdir() "/var/cache/nginx/t" failed (13: Permission denied)', "/var/cache/nginx/t", True),
        ("Error: open /models/x.gguf: permission denied", "/models/x.gguf", None),
        ("java.io.FileNotFoundException: /conf/a.xml (Permission denied)", "/conf/a.xml", None),
        ("cat: can't open '/data/f': Permission denied", "/data/f", False),
        ("mkdir: cannot create directory \u2018/out\u2019: Permission denied", "/out", True),
        ("/entrypoint.sh: line 3: /data/log: Permission denied", "/data/log", None),
        ("sh: 1: cannot create out: Permission denied", "out", True),
    ],
)
def test_the_path_in_a_message(line, path, is_write):
    assert suspects(f"starting /other\n{line}\n") == {path: is_write}


def test_a_workloads_path_stays_text_in_the_advice():
    found = advice.for_missing_rule("/a], baseline: [\x1b $(id)", is_directory=True, writes=False)
    assert found.for_task().endswith(r"""`policy: {read_only: ["/a], baseline: [\u001b $(id)"]}`.""")
    assert found.for_command().endswith(r"`--allow-read '/a], baseline: [\x1b $(id)'`.")


def test_denials_are_listed_once_and_only_the_sandboxs_own():
    def denial(domain, rights, path, start="audit: type=1423 audit(1799513670.143:148):"):
        return f'{start} domain={domain} blockers={rights} path={path} dev="overlay" ino=131743'

    def allocated(domain, runtime):
        return f'AUDIT1424 domain={domain} status=allocated mode=enforcing pid=540 uid=65534 exe="{runtime}/x/loader"'

    records = [  # In the form that Linux 7.2 gave them.
        denial("a1", "fs.read_file", '"/data/f"'),
        allocated("a1", "/.ours"),
        denial("b2", "fs.read_dir", '"/sys"'),
        allocated("b2", "/.theirs"),
        denial("a1", "fs.make_dir", b"/a b".hex().upper()),
        denial("a1", "fs.read_file", '"/data/f"', "AUDIT1423"),
    ]
    found = [(one.path, one.is_write, one.is_of_a_directory) for one in audit.denials_in(records, "/.ours")]
    assert found == [("/a b", True, True), ("/data/f", False, False)]
