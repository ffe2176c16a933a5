"""Run this collection's modules on a bench without Ansible's controller, which takes most of a task's time."""

import json
from pathlib import Path
from typing import Any

import ansible.release

from .bench import Bench
from .host import CHECKOUT, LabError
from .wheels import upload

HOME = "/var/tmp/lab-modules"
COLLECTION = "ansible_collections.benchlease.confine"


def run(bench: Bench, module: str, arguments: dict[str, Any], check_mode: bool = False) -> dict[str, Any]:
    """The module's result, whether or not it failed. It runs as root, with Ansible's own module_utils."""
    if not (mark := bench.directory / "has-modules").exists():
        upload(bench, Path(ansible.__file__).parent, f"{HOME}/ansible", "module_utils")
        upload(bench, CHECKOUT, f"{HOME}/{COLLECTION.replace('.', '/')}", "plugins")
        bench.run(f"echo __version__ = \\'{ansible.release.__version__}\\' >{HOME}/ansible/__init__.py")
        mark.touch()
    given = json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, "_ansible_check_mode": check_mode}})
    command = f"PYTHONPATH={HOME} python3 -m {COLLECTION}.plugins.modules.{module}"
    done = bench.run(command, stdin=given, check=False)
    try:
        result = json.loads(done.stdout)
    except ValueError:
        raise LabError(f"{module} gave no result on {bench.name}:\n{done.stdout}{done.stderr}") from None
    warnings = [warning["event"]["msg"] for warning in result.get("warnings", ())]
    return {"changed": False, **result, "warnings": warnings}
