"""Ordinary images run with no policy. One that doesn't is told what to add."""

import re

import pytest
import yaml

from lab.probes import EACCES, OPENS, open_command
from tests.image_layouts import LAYOUTS, PATH, PRELUDE, USE_LIB, Layout, exec_form
from tests.sandboxes import OUTSIDE_POLICY, SUPERVISOR, image, lines, run, sandbox, write_command

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("nothing_is_left")]

JOB = {"detach": False, "cleanup": True, "cdi_devices": []}


@pytest.fixture(scope="module")
def build(bench):
    bench.run("lab-import-debian")

    def built(layout):
        base = "lab/debian" if layout.has_python else "lab/busybox"
        return image(bench, PRELUDE + layout.script, "CMD []", *layout.instructions, base=base)

    return built


@pytest.mark.parametrize("name", LAYOUTS)
def test_it_runs_with_no_policy(bench, build, name):
    assert lines(sandbox(bench, image=build(LAYOUTS[name]), **JOB)) == ["ran"]


@pytest.mark.parametrize(
    ("layout", "said", "cures"),
    [
        pytest.param(
            Layout(
                """venv_at /venv /usr; put /build/src/mine/__init__.py ''
                echo /build/src >/venv/lib/$version/site-packages/__editable__.mine.pth""",
                (f"ENV PATH=/venv/bin:{PATH}", exec_form("CMD", "python", "-c", f"import mine; {USE_LIB}")),
                has_python=True,
            ),
            "No rule lets the workload read /build/src/mine.",
            {"policy": {"read_only": ["/build/src"]}},
            id="an editable install",
        ),
        pytest.param(
            Layout(
                "put /root/.local/bin/tool '#!/bin/sh\ncat ~/.local/lib/x'; put /root/.local/lib/x ran; "
                "account root 0 0 /root",
                (f"ENV PATH=/root/.local/bin:{PATH}", 'CMD ["tool"]'),
            ),
            "a file mode is in the way: /root has mode 0700 and owner 0:0, so uid 65534 can't enter it",
            {"user": "root"},
            id="pip install --user",
        ),
        pytest.param(
            Layout("mkdir -p /var/cache/nginx", ("CMD mkdir /var/cache/nginx/client_temp && echo ran",)),
            "no rule lets the workload write /var/cache/nginx, and a file mode is in the way",
            {"policy": {"read_write": ["/var/cache/nginx"]}, "user": "root"},
            id="nginx as root",
        ),
        pytest.param(
            Layout("mkdir /workspace", ("WORKDIR /workspace", "CMD echo ran >out && cat out")),
            "For /workspace/out, a file mode is in the way",
            {"user": "root"},
            id="a working directory of root's",
        ),
    ],
)
def test_the_hint_has_the_lines_that_make_it_run(bench, build, layout, said, cures):
    hint = sandbox(bench, image=(built := build(layout)), **JOB)["hint"]
    assert (said in hint, yaml.safe_load("\n".join(re.findall("`(.*?)`", hint)))) == (True, cures), hint
    assert lines(sandbox(bench, image=built, **JOB, **cures)) == ["ran"]


def test_what_nothing_names_is_denied_until_read_image(bench):
    changed = image(bench, "mkdir -p /data /run/x /app; touch /data/f /top /run/x/f", "WORKDIR /app")
    files = ("/data/f", "/top", "/run/x/f", "/", OUTSIDE_POLICY, f"{SUPERVISOR}/plan.json")
    script = [*map(open_command, files), write_command("/data/f"), write_command("/app/f")]
    result = run(bench, *script, image=changed, user="root")
    assert lines(result) == [EACCES] * 6 + ["refused", "writes"]
    assert [rule for rule in result["rules"] if rule["origin"] == "image"] == [
        {"path": "/app", "access": "rw", "origin": "image"}
    ]
    opened = run(bench, *script, image=changed, user="root", policy={"read_image": True})
    assert lines(opened) == [OPENS] * 4 + [EACCES] * 2 + ["refused", "writes"]


def test_a_policy_may_repeat_the_baseline_and_have_optional_paths(bench):
    policy = {
        "read_only": ["/usr", "/lib64", "/proc", "/etc", "/dev/urandom", "/app"],
        "read_write": ["/tmp", "/dev/null"],
        "optional": ["/app"],
    }
    script = [open_command("/dev/urandom"), *map(write_command, ("/dev/urandom", "/dev/null", "/proc/self/comm"))]
    assert lines(run(bench, *script, policy=policy, cuda_compat=True, user="root")) == [
        OPENS,
        "refused",
        "writes",
        "writes",
    ]
    assert run(bench, "true", policy=policy | {"optional": []})["code"] == "missing_path"
