"""Bring the sandbox of one name to the wanted state."""

from __future__ import annotations

import json
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException

from ..errors import BenchleaseError
from . import container
from .request import SUMMARY_LABEL, Request

DAEMON_SECONDS = 120
VERDICT_FIELDS = ("rules", "additional_gids", "landlock_abi")


def converge(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    try:
        client = docker.APIClient(options["docker_host"], version="auto", timeout=DAEMON_SECONDS)
        return Driver(client, options, check_mode).converge()
    except APIError as error:
        raise BenchleaseError(
            "docker_error", f"the Docker daemon says: {error.explanation}", "Correct what it names, and try again."
        ) from None
    except (DockerException, RequestException) as error:
        raise BenchleaseError(
            "docker_unavailable",
            f"no answer from the Docker daemon at {options['docker_host']}: {error}",
            "Check that it runs, and that the task's user may use its socket (become: true).",
        ) from None


def _is_running(details: dict[str, Any] | None) -> bool:
    return bool(details and details["State"]["Running"])


class Driver:
    def __init__(self, client: Any, options: dict[str, Any], check_mode: bool) -> None:
        self._client = client
        self._options = options
        self._check_mode = check_mode
        self._name: str = options["name"]
        self._interim_name = f"{self._name}.benchlease-new"

    def _find(self, name: str) -> dict[str, Any] | None:
        try:
            details: dict[str, Any] = self._client.inspect_container(name)
        except NotFound:
            return None
        if details["Name"] != f"/{name}":  # The daemon also matches the start of an id.
            return None
        # The label alone could have come with the image.
        if SUMMARY_LABEL not in (details["Config"]["Labels"] or {}) or not container.own_volume(details):
            raise BenchleaseError(
                "not_a_sandbox",
                f"there is a container named {name} that docker_gpu_sandbox didn't make",
                "Choose another name, or remove that container yourself.",
            )
        return details

    def _image(self) -> dict[str, Any] | None:
        """None in check mode, where it would have to be pulled."""
        name, pull = self._options["image"], self._options["pull"]
        if pull == "always" and not self._check_mode:
            self._pull(name)
        try:
            return dict(self._client.inspect_image(name))
        except NotFound:
            if pull == "never":
                raise BenchleaseError(
                    "missing_image", f"the daemon has no image {name}", "Load it, or set pull: missing."
                ) from None
        if self._check_mode:
            return None
        self._pull(name)
        return dict(self._client.inspect_image(name))

    def _pull(self, name: str) -> None:
        try:
            events = self._client.pull(name, stream=True, decode=True)
            problem = next((event["error"] for event in events if "error" in event), None)
        except APIError as error:
            problem = error.explanation
        if problem:
            raise BenchleaseError("missing_image", f"can't pull {name}: {problem}", "Check its name and the login.")

    def converge(self) -> dict[str, object]:
        state, old = self._options["state"], self._find(self._name)
        before = {**json.loads(old["Config"]["Labels"][SUMMARY_LABEL]), "running": _is_running(old)} if old else {}
        if state == "absent":
            doomed = [details for details in (old, self._find(self._interim_name)) if details]
            for details in [] if self._check_mode else doomed:
                container.remove(self._client, details)
            return {"changed": bool(doomed), "diff": {"before": before, "after": {}}}

        request, image = Request(self._options), self._image()
        image_id = image["Id"] if image else self._options["image"]
        running = state == "started" or (state == "present" and _is_running(old))
        after = {**request.summary(image_id), "running": running}
        keep = None
        if old and {**before, "running": running} == after and not self._options["recreate"]:
            plan = container.read_plan(self._client, old["Id"])
            if plan and request.has_env_of(plan):
                keep = old
            else:
                after["env_values"] = "changed"
        result = {"changed": not keep or before != after, "diff": {"before": before, "after": after}}
        if self._check_mode or not image:
            return {**result, "container": old}

        current, verdict = (
            self._reuse(keep, request, image, running) if keep else self._replace(old, request, image, running)
        )
        if running:
            # Also for one that we didn't start just now: its supervisor may have refused a restart.
            verdict = verdict or container.read_verdict(self._client, current) or {}
            result.update({field: verdict[field] for field in VERDICT_FIELDS if field in verdict})
        if state == "started" and not self._options["detach"]:
            return {**result, **self._wait(current, keep["State"]["FinishedAt"] if keep else None)}
        return {**result, "container": self._client.inspect_container(current)}

    def _reuse(
        self, old: dict[str, Any], request: Request, image: dict[str, Any], running: bool
    ) -> tuple[str, dict[str, Any] | None]:
        if running and not _is_running(old):
            return old["Id"], container.start(self._client, old["Id"], request, image, is_new=False)
        if _is_running(old) and not running:
            self._client.stop(old["Id"])
        return old["Id"], None

    def _replace(
        self, old: dict[str, Any] | None, request: Request, image: dict[str, Any], running: bool
    ) -> tuple[str, dict[str, Any] | None]:
        """The old sandbox goes only once the new one has started."""
        if leftover := self._find(self._interim_name):
            container.remove(self._client, leftover)
        new = container.create(self._client, request, image, self._interim_name if old else self._name)
        try:
            if old:
                self._client.stop(old["Id"])  # Two workloads shouldn't meet on one device.
            verdict = container.start(self._client, new, request, image, is_new=True) if running else None
        except BaseException:
            container.discard(self._client, new)
            if old and _is_running(old):
                self._client.start(old["Id"])
            raise
        if old:
            container.remove(self._client, old)
            self._client.rename(new, self._name)
        return new, verdict

    def _wait(self, current: str, previous_end: str | None) -> dict[str, object]:
        status = self._client.wait(current, timeout=None)["StatusCode"]
        outcome = {
            "status": status,
            "output": container.output(self._client, current, previous_end),
            "container": self._client.inspect_container(current),
        }
        if self._options["cleanup"]:
            container.discard(self._client, current)
        if status:
            error = BenchleaseError("workload_failed", f"{self._name} exited {status}", "See `output`.")
            outcome.update(error.as_dict(), failed=True)
        return outcome
