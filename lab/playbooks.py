"""Run this collection's playbooks and modules against a bench, over ssh."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from .bench import Bench
from .fleet import Fleet
from .host import LAB_SOURCE, LabError

SITE = "benchlease.confine.site"
SECONDS = 600
SITE_VARS = f"@{LAB_SOURCE / 'site-vars.yml'}"


def playbook_command(bench: Bench | Fleet, playbook: str | Path, *options: str) -> list[str]:
    return ["ansible-playbook", "-i", str(bench.inventory), *options, str(playbook)]


def attempt(bench: Bench | Fleet, playbook: str | Path, *options: str) -> subprocess.CompletedProcess[str]:
    """It gets no variables but those in `options`."""
    return _run(playbook_command(bench, playbook, *options))


def play(bench: Bench | Fleet, playbook: str | Path = SITE, *options: str) -> str:
    """What the playbook printed. It gets the variables in site-vars.yml."""
    done = attempt(bench, playbook, "-e", SITE_VARS, *options)
    if done.returncode:
        raise LabError(f"{playbook} failed on {bench.name}:\n{done.stdout}{done.stderr}")
    return done.stdout


def task(bench: Bench, module: str, arguments: dict[str, Any], *options: str) -> dict[str, Any]:
    """The result of one of the collection's modules, whether or not it failed."""
    results = bench.directory / "results"
    (results / bench.name).unlink(missing_ok=True)
    call = ["-m", f"benchlease.confine.{module}", "-a", json.dumps(arguments) if arguments else "", *options]
    done = _run(["ansible", bench.name, "-i", str(bench.inventory), "--tree", str(results), *call])
    try:
        result = json.loads((results / bench.name).read_text())
    except FileNotFoundError:
        raise LabError(f"{module} gave no result on {bench.name}:\n{done.stdout}{done.stderr}") from None
    return {**result, "warnings": re.findall(r"^\[WARNING\]: (?!Deprecation warnings)(.*)", done.stderr, re.MULTILINE)}


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "ANSIBLE_NOCOLOR": "1"}
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment, timeout=SECONDS, check=False
    )
