"""Rules for what an image names. The image is untrusted, so a path that would reach too far gets none."""

from __future__ import annotations

import os

from ...cdi import paths
from ..rules import Rule
from . import image_paths
from .ruleset import follow

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..plan import Plan
    from .grants import Grant

# The daemon mounts these in every container.
OF_THE_DAEMON = ("/etc/hosts", "/etc/hostname", "/etc/resolv.conf")


class ImageRules:
    """`grants` are all the other rules, and `mount_points` has each of the container's mounts."""

    def __init__(self, plan: Plan, grants: list[Grant], mount_points: list[str]) -> None:
        self._plan, self._grants = plan, grants
        self._access = {grant.real_path: "ro" for grant in grants if "r" in grant.rule.access}
        self._access.update((grant.real_path, "rw") for grant in grants if grant.rule.access == "rw")
        self._tasks_writable = {x.real_path for x in grants if x.rule.is_tasks_mount and x.rule.writes}
        self._closed = {*paths.KERNEL_TREES, os.path.dirname(paths.SUPERVISOR), plan["runtime"]}
        self._closed.update(self._strange_mounts(mount_points))
        self._above_closed = {parent for path in self._closed for parent in paths.with_parents(path)}
        self.rules: list[Rule] = []

    def _strange_mounts(self, mount_points: list[str]) -> list[str]:
        """What a hook or the engine has mounted from the host, unasked."""
        asked = {grant.real_path for grant in self._grants if grant.rule.is_devices or grant.rule.is_tasks_mount}
        found = [point for point in mount_points if point not in asked and point != "/"]
        for known in {*map(os.path.realpath, (*self._plan["volumes"], *OF_THE_DAEMON))}.intersection(found):
            found.remove(known)  # Only once: a second mount there is a stranger's.
        return [point for point in found if asked.isdisjoint(paths.with_parents(point))]

    def add_named(self, command: list[str], environment: dict[str, str], home: str | None) -> None:
        volumes = self._plan["volumes"][: image_paths.MAX_PATHS]
        for path in (os.getcwd(), *volumes, *filter(None, [home]), *image_paths.scratch_in_run()):
            self._add(path, "rw", "image")
        for path in sorted(image_paths.ToRead(command, environment).paths, key=lambda x: len(os.path.realpath(x))):
            self._add(path, "ro", "image")

    def add_everything(self) -> None:
        """For `policy.read_image`. Landlock has no exceptions, so it goes around what isn't the image's."""
        self.rules.append(Rule("/", "list", "policy.read_image"))
        pending = image_paths.listing("/")
        for path in pending:
            if path in self._above_closed and path not in self._closed:
                pending += image_paths.listing(path)
            elif not os.path.islink(path):
                self._add(path, "ro", "policy.read_image")

    def _add(self, path: str, access: str, origin: str) -> None:
        real_path, links = follow(os.path.join(os.getcwd(), path))
        parents = paths.with_parents(real_path)
        is_too_broad = real_path in self._above_closed or (real_path in paths.TOO_BROAD and origin == "image")
        if is_too_broad or not self._closed.isdisjoint(parents) or os.path.islink(real_path):
            return
        if any(not self._tasks_writable.isdisjoint(paths.with_parents(link)) for link in links):
            return  # An earlier workload may have made that link.
        if access == "rw" and any(paths.is_within(x, real_path) for grant in self._grants for x in grant.links):
            access = "ro"  # The workload could steer that other rule.
        is_covered = any(self._access.get(parent) in (access, "rw") for parent in parents)
        if not is_covered and (os.path.isdir(real_path) or os.path.isfile(real_path)):
            self._access[real_path] = access
            self.rules.append(Rule(real_path, access, origin))
