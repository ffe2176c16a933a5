"""Bring the sandbox of one name to the wanted state."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from ...errors import BenchleaseError
from ...undo import Undo
from .. import rules
from ..record import Sandbox, checked_name, missing, without_secrets
from . import container, daemon, limits, lock, outcome, revival, volumes
from .api import Client, NotFoundError, RefusedError
from .leases import Leases
from .request import Request

REPORTED = ("additional_gids", "device_groups", "landlock_abi", "landlock_features")


def converge(options: dict[str, Any], check_mode: bool, tell: Callable[[str], object] = len) -> dict[str, Any]:
    with daemon.connected(options) as client:
        return Driver(client, options, check_mode, tell).converge()


class Driver:
    """`tell` hears of a pull's progress, and of whom a lease waits for."""

    def __init__(
        self, client: Client, options: dict[str, Any], check_mode: bool, tell: Callable[[str], object]
    ) -> None:
        self._client = client
        self._options = options
        self._check_mode = check_mode
        self._tell = tell
        self._name: str = checked_name(options["name"])
        self._leases = Leases(options, tell)
        self._warnings: list[str] = []
        self._held: object = []
        self._before: dict[str, Any] = {}
        self._incoming, self._outgoing = f"{self._name}.benchlease-new", f"{self._name}.benchlease-old"
        self._is_job = options["state"] == "started" and not (options["detach"] or check_mode)
        self._started: tuple[Sandbox, dict[str, Any] | None] | None = None

    def converge(self) -> dict[str, Any]:
        request = (
            Request.with_image(self._client, self._options, self._check_mode, self._tell)
            if self._options["image"] and self._options["state"] != "absent"
            else None
        )
        result: dict[str, Any] = {}
        # Jobs of one name run one after the other, but any task can stop one.
        with self._locked(f"the job {self._name}", self._is_job):
            try:
                with self._turn():
                    self._look()
                    result = self._converge(request)
                if request and self._is_job and self._started:
                    self._wait(request, *self._started, result)
            except outcome.WorkloadError as error:
                result.update(error.outcome, **BenchleaseError.of(error).as_dict(), failed=True)
        return {**result, "leases": self._held, "warnings": self._warnings}

    def _locked(self, key: str, is_needed: bool) -> AbstractContextManager[None]:
        return lock.held(self._client, key, time.monotonic() + self._options["timeout"]) if is_needed else nullcontext()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """No other task works on the sandbox meanwhile. Afterwards, the sandbox has only the leases that it needs."""
        with self._locked(lock.of_sandbox(self._name), not self._check_mode):
            with Undo(self._keep_only_needed_leases):
                try:
                    yield
                except BenchleaseError as error:
                    self._leases.name_the_holder(error)
                    raise
            self._held = self._tidy("giving leases back", self._keep_only_needed_leases) or []

    def _look(self) -> None:
        self._old = daemon.find(self._client, self._name)
        self._before = {**self._old.summary, "running": self._old.is_running} if self._old else {}
        # What a replacement that was killed may have left.
        found = (daemon.find(self._client, name) for name in (self._incoming, self._outgoing))
        self._leftovers = list(filter(None, found))

    def _keep_only_needed_leases(self) -> Sequence[object]:
        has_leases = not self._check_mode and (self._options["lease"] is not None or "leased" in self._before)
        return self._leases.keep_only_for(daemon.find(self._client, self._name)) if has_leases else []

    def _tidy(self, job: str, step: Callable[[], object]) -> object:
        """Run a step that comes after the outcome is known. Its failure is a warning, so that the outcome stands."""
        try:
            return step()
        except Exception as failure:
            self._warnings.append(without_secrets(f"{job} failed: {failure}"))
            return None

    def _converge(self, request: Request | None) -> dict[str, object]:
        if self._options["state"] == "absent":
            return self._remove()
        return self._provide(request) if request else self._only_stop()

    def _outcome(self, after: dict[str, object]) -> dict[str, object]:
        changed = self._before != after or bool(self._leftovers)
        return {"changed": changed, "diff": {"before": self._before, "after": after}}

    def _clear_leftovers(self) -> None:
        for leftover in self._leftovers:
            container.remove(self._client, leftover)

    def _shown(self, sandbox: Sandbox) -> object:
        return Sandbox(self._client.inspect(sandbox.id)).shown()

    def _remove(self) -> dict[str, object]:
        if not self._check_mode:
            self._clear_leftovers()
            if self._old:
                container.remove(self._client, self._old)
            volumes.prune(self._client, self._name)
        return self._outcome({})

    def _only_stop(self) -> dict[str, object]:
        if not self._old:
            raise missing(self._name)
        if not self._check_mode:
            self._clear_leftovers()
            container.stop(self._client, self._old)
        return {**self._outcome({**self._before, "running": False}), "container": self._shown(self._old)}

    def _provide(self, request: Request) -> dict[str, object]:
        options, old = self._options, self._old
        running = options["state"] == "started" or (options["state"] == "present" and bool(old and old.is_running))
        takes_lease = self._lease(request, running)
        reasons = self._reasons_to_replace(old, request) if old else []
        after = {**request.summary(), "running": running, **({"replaced_because": reasons} if reasons else {})}
        result = {**self._outcome(after), "replaced_because": reasons}
        result["changed"] = result["changed"] or takes_lease
        if self._check_mode:
            return {**result, "container": old.shown() if old else None}

        self._clear_leftovers()
        current, verdict = self._reuse(old, request, running) if old and not reasons else self._make(request, running)
        if verdict:
            result["rules"] = rules.as_reported(verdict["rules"])
            result.update({field: verdict.get(field) for field in REPORTED})
            self._warnings += verdict.get("warnings", [])
        if current.restarts_with_devices:
            self._warnings += revival.warnings_for(options["docker_host"])
        result["limits"] = limits.in_force(current.details["HostConfig"], options["log_size"])
        self._started = current, verdict
        return result if self._is_job else {**result, "container": self._shown(current)}

    def _lease(self, request: Request, running: bool) -> bool:
        """Whether it took one. A container is made with its devices, so even one that won't run needs them."""
        if not request.wish:
            return False
        self._leases.refuse_if_unsupported()
        known: Any = self._before.get("leased") if self._before.get("lease") == request.wish else None
        request.set_leased(known)
        if self._check_mode or not (running or not self._old or self._reasons_to_replace(self._old, request)):
            return False
        held = self._leases.hold(request.wish, known["targets"] if known else [])
        request.set_leased(dict(held))
        return bool(running and held["changed"])

    def _reasons_to_replace(self, old: Sandbox, request: Request) -> list[str]:
        wanted = request.summary()
        reasons = sorted(key for key in {*old.summary, *wanted} if old.summary.get(key) != wanted.get(key))
        # One that runs has its plan, so then only the values in `env` are worth the download.
        if "supervisor" not in reasons and (wanted["env"] or not old.is_running):
            plan = container.read_plan(self._client, old)
            reasons += [f"env.{name}" for name in request.changed_env(plan)] if plan else ["incomplete"]
        return [*reasons, "recreate"] if self._options["recreate"] else reasons

    def _reuse(self, old: Sandbox, request: Request, running: bool) -> tuple[Sandbox, dict[str, Any] | None]:
        if running and old.is_running:
            self._require_alive(old, request, 0)
            return old, container.await_verdict(self._client, old)  # Its supervisor may have refused a restart.
        if running:
            verdict = container.start(self._client, old, request)
            self._require_alive(old, request, outcome.START_SECONDS)
            return old, verdict
        if self._options["state"] == "stopped":
            container.stop(self._client, old)
        return old, None

    def _make(self, request: Request, running: bool) -> tuple[Sandbox, dict[str, Any] | None]:
        with Undo(lambda: volumes.prune(self._client, self._name)):
            new, verdict = self._swap_in(request, running)
            if self._old:
                container.remove(self._client, self._old)
        self._tidy("pruning volumes", lambda: volumes.prune(self._client, self._name, keep=new.runtime_volume))
        if running and not self._old:  # With nothing to go back to, one that crashes stays, for its log.
            self._require_alive(new, request, outcome.START_SECONDS)
        return new, verdict

    def _require_alive(self, sandbox: Sandbox, request: Request, seconds: float) -> None:
        if not self._is_job:
            outcome.require_alive(self._client, sandbox, request, seconds)

    def _swap_in(self, request: Request, running: bool) -> tuple[Sandbox, dict[str, Any] | None]:
        """Whichever step fails, the new one is gone and the old one is as it was."""
        client, old = self._client, self._old
        new = container.create(client, request, self._incoming if old else self._name)
        with Undo() as undo:
            if old and old.is_running:
                undo.add(lambda: client.start(old.id))
            undo.add(lambda: volumes.discard(client, new.id))
            if old:
                client.stop(old.id)  # Two workloads shouldn't meet on one device or port.
            verdict = container.start(client, new, request) if running else None
            if old and running:
                self._require_alive(new, request, outcome.START_SECONDS)
            if old:
                client.rename(old.id, self._outgoing)
                undo.add(lambda: client.rename(old.id, self._name))
                client.rename(new.id, self._name)
        return new, verdict

    def _wait(self, request: Request, job: Sandbox, verdict: dict[str, Any] | None, result: dict[str, Any]) -> None:
        """Add the job's outcome to the result."""
        try:
            status = self._client.wait(job.id)
            result.update(outcome.of(self._client, job, status, container.end_of_earlier_output(job)))
        except RefusedError as error:
            if error.status not in (404, 409):
                raise
            message = f"{self._name} was removed or replaced while this task waited for it"
            raise BenchleaseError("missing_sandbox", message, "Give each job a name of its own.") from None
        if self._options["cleanup"] or request.wish:
            self._tidy(f"removing {self._name}", lambda: self._see_off(job))
        if status:
            raise outcome.failure(self._client, request, verdict, f"exited {status}", result)

    def _see_off(self, job: Sandbox) -> None:
        with self._turn(), suppress(NotFoundError):
            if self._options["cleanup"]:
                volumes.discard(self._client, job.id)
