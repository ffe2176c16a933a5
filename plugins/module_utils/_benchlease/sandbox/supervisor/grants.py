"""Rules as they are in this container: opened, checked on what was opened, and handed to Landlock."""

from __future__ import annotations

import errno
import os
import stat

from ...cdi import paths
from ...errors import BenchleaseError
from ..plan import RUN_DIRECTORIES
from . import locating
from .ruleset import Opened, Ruleset, follow

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..rules import Rule


class Grant(Opened):
    """Joins the ruleset ahead of its checks, since a spec can have more mounts than a process may have files open."""

    def __init__(self, rule: Rule, ruleset: Ruleset) -> None:
        super().__init__(rule.path)
        self.rule = rule
        self.end, self.links = (self.real_path, []) if self.real_path == rule.path else follow(rule.path)
        self.is_mounted_writable = not os.fstatvfs(self.descriptor).f_flag & os.ST_RDONLY
        # The image's rules have real paths, and the workload may have put a link or a node there since.
        self.is_void = rule.is_images and (self.real_path != rule.path or self.is_device)
        if not self.is_void:
            ruleset.add(rule, self)
        os.close(self.descriptor)

    @property
    def takes_writes(self) -> bool:
        """A read-only mount doesn't stop writes to a device or a FIFO, and a socket has no writes to stop."""
        mode = self.status.st_mode
        return self.is_device or stat.S_ISFIFO(mode) or (self.is_mounted_writable and not stat.S_ISSOCK(mode))


class Writable:
    """The rules that allow writes, each after its real path."""

    def __init__(self, located: list[tuple[str, Rule]]) -> None:
        self._located = [(path, rule) for path, rule in located if rule.writes]
        self._starts = tuple(path for path, _ in self._located)

    @classmethod
    def among(cls, grants: list[Grant]) -> Writable:
        return cls([(grant.real_path, grant.rule) for grant in grants])

    def rule_over(self, path: str) -> Rule | None:
        if not path.startswith(self._starts):  # As with nearly all of a spec's mounts.
            return None
        return next((rule for start, rule in self._located if paths.is_within(path, start)), None)


def unreachable(origin: str, path: str, error: OSError) -> BenchleaseError:
    return BenchleaseError(
        "missing_path",
        f"{origin}: the workload's user can't reach {path}: {error.strerror}",
        locating.mode_hint(path)
        or "Paths are those inside the container. Correct this one, mount something there, or add policy.optional.",
    )


class Confinement:
    """The rules that apply here. Raises unless all pass their checks. The `optional` paths may be missing."""

    def __init__(self, rules: list[Rule], runtime: str, optional: list[str]) -> None:
        self.warnings: list[str] = []
        self._narrowed = {rule.path for rule in rules if rule.origin == "policy.read_only"}
        while True:
            self.ruleset = Ruleset()
            self.grants = _opened(rules, self.ruleset, optional)
            writable = Writable.among(self.grants)
            for grant in self.grants:
                _check_location(grant, writable, runtime)
            if not self._narrow(self.grants, writable):
                break
        for grant in self.grants:
            self._admit_chmod_of_socket(grant)

    def add_images(self, rules: list[Rule]) -> None:
        """Each loses its writes if it overlaps something read-only."""
        writable = Writable([(rule.path, rule) for rule in rules])
        for grant in self.grants:
            _refuse_changeable_links(grant, writable)
        for rule in (rule for rule in rules if rule.writes):
            if other := _read_only_in_the_way(rule.path, self.grants):
                rule.access = "ro"
                if paths.is_within(other.path, rule.path) and other.path != rule.path:
                    self.warnings.append(
                        f"{rule.path} (image) is read-only in this sandbox, since {other.path} ({other.origin}) lies "
                        "under it and must not be written"
                    )
        self.grants += [grant for grant in _opened(rules, self.ruleset, []) if not grant.is_void]

    def granted(self) -> list[dict[str, str]]:
        """Each rule with its `real_path`. Raises if the kernel would allow more than one of them says."""
        writable = Writable.among(self.grants)
        return [{**vars(g.rule), "real_path": g.real_path} for g in self.grants if _holds_as_reported(g, writable)]

    def stand_in_for_tmp(self) -> str | None:
        """Another place for temporary files, if /tmp had to become read-only."""
        usable = (path for path in ("/var/tmp", "/dev/shm") if path not in self._narrowed and os.access(path, os.W_OK))
        return next(usable, None) if "/tmp" in self._narrowed else None

    def _narrow(self, grants: list[Grant], writable: Writable) -> bool:
        """Landlock has no exceptions to a rule, so a built-in one over a read-only mount loses its writes."""
        for grant in grants:
            rule = grant.rule
            if grant.is_mounted_writable and rule.is_devices and not rule.writes and not grant.is_device:
                wider = writable.rule_over(grant.real_path)
                if wider and wider.is_built_in and grant.takes_writes:
                    wider.access = "ro"
                    self._narrowed.add(wider.path)
                    self.warnings.append(
                        f"{wider.path} is read-only in this sandbox, since {rule.path} ({rule.origin}) lies under it "
                        "and is mounted writable. Add `ro` to that mount's options in the spec."
                    )
                    return True
        return False

    def _admit_chmod_of_socket(self, grant: Grant) -> None:
        """A spec's socket has no content to protect. If its mode can be changed, its rule doesn't say read-only."""
        rule, status = grant.rule, grant.status
        is_open_socket = stat.S_ISSOCK(status.st_mode) and grant.is_mounted_writable
        if is_open_socket and rule.is_devices and not rule.writes and status.st_uid == os.getuid():
            rule.access = "connect"
            self.warnings.append(
                f"the workload's uid {status.st_uid} owns the socket {rule.path} ({rule.origin}), and could change its "
                "mode on the host. Choose another `user`, or add `ro` to that mount's options in the spec."
            )


def _opened(rules: list[Rule], ruleset: Ruleset, optional: list[str]) -> list[Grant]:
    grants = []
    for rule in rules:
        try:
            grants.append(Grant(rule, ruleset))
        except OSError as error:
            is_missing = error.errno in (errno.ENOENT, errno.ENOTDIR)
            may_be_missing = rule.is_built_in or (rule.origin.startswith("policy.") and rule.path in optional)
            if not (
                rule.is_images or (may_be_missing and is_missing) or (rule.is_built_in and error.errno == errno.EACCES)
            ):
                raise unreachable(rule.origin, rule.path, error) from None
    return grants


def _refuse_changeable_links(grant: Grant, writable: Writable) -> None:
    for link in filter(writable.rule_over, grant.links):
        raise paths.unsafe(
            grant.rule.path, grant.rule.origin, f"leads through {link}, a link that the workload can change"
        )


def _read_only_in_the_way(path: str, grants: list[Grant]) -> Rule | None:
    """What a spec or the task has read-only, and a writable rule on `path` would open."""
    for grant in (grant for grant in grants if not (grant.rule.writes or grant.rule.is_built_in)):
        # A spec's directory may hold FIFOs and nodes, which a read-only mount doesn't protect.
        is_exposed = grant.takes_writes or (grant.rule.is_devices and stat.S_ISDIR(grant.status.st_mode))
        if paths.is_within(path, grant.real_path) or (is_exposed and paths.is_within(grant.real_path, path)):
            return grant.rule
    return None


def _check_location(grant: Grant, writable: Writable, runtime: str) -> None:
    rule, real_path = grant.rule, grant.real_path
    if rule.is_tasks_mount and rule.path in RUN_DIRECTORIES and real_path == "/run":
        if os.getuid() == 0:  # Anyone else is kept out by the directory's mode.
            raise _conflict(
                rule, f"would let root into {paths.SUPERVISOR}", "Choose another `user`, or mount below it."
            )
        return
    if real_path != rule.path:
        # The image chose its links, and must not choose devices or kernel files with them.
        if real_path in paths.TOO_BROAD or (paths.is_kernels(real_path) and not paths.is_kernels(rule.path)):
            raise paths.unsafe(rule.path, rule.origin, f"leads to {real_path} in this image")
        _refuse_changeable_links(grant, writable)
        if grant.end != real_path:
            raise paths.unsafe(rule.path, rule.origin, f"led to {real_path}, and a moment later to {grant.end}")
    for private in (paths.SUPERVISOR, runtime):
        paths.refuse_exposure(real_path, rule.origin, private)


def _holds_as_reported(grant: Grant, writable: Writable) -> bool:
    """Landlock's rules only add up, and don't cover chmod. False for a built-in rule that a wider one replaces."""
    rule, mode = grant.rule, grant.status.st_mode
    if rule.writes:
        if rule.is_devices and stat.S_ISREG(mode) and not grant.is_mounted_writable:
            hint = "Move it to policy.accept_read_only, or do without `read_only`."
            raise _conflict(rule, "should be writable, but `read_only` made the daemon mount it read-only", hint)
        return True
    wider = writable.rule_over(grant.real_path)
    if rule.is_built_in:
        return not (wider and "r" in wider.access)
    if rule.access == "connect":
        return True
    if wider and grant.takes_writes:
        cause = f"lies under {wider.path}, which is writable ({wider.origin})"
    elif grant.is_mounted_writable and not grant.is_device and (own := _own_file_at(grant)):
        cause = f"is mounted writable, and the workload's uid {os.getuid()} owns {own} and could chmod it"
    else:
        return True
    hint = "Mount it read-only or elsewhere, choose another `user`, or set `read_only: true`."
    if rule.is_devices:
        hint = "Add `ro` to its options in the spec or, on Docker, list it in policy.accept_read_only."
    raise _conflict(rule, f"should be read-only, but {cause}", hint)


def _own_file_at(grant: Grant) -> str | None:
    """A spec's directory holds the host's files, so there each one counts."""
    uid = os.getuid()
    if grant.status.st_uid == uid:
        return grant.rule.path
    if grant.rule.is_devices and stat.S_ISDIR(grant.status.st_mode):
        for directory, subdirectories, files in os.walk(grant.real_path):
            for path in (os.path.join(directory, name) for name in (*subdirectories, *files)):
                if os.lstat(path).st_uid == uid:
                    return path
    return None


def _conflict(rule: Rule, problem: str, hint: str) -> BenchleaseError:
    return BenchleaseError("policy_conflict", f"{rule.origin}: {rule.path} {problem}", hint)
