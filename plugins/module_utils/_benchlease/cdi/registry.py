"""All the specs of some directories, and which of them defines each device ID."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from . import paths, spec
from .spec import Spec


class Registry:
    def __init__(self, spec_dirs: list[dict[str, str]], on_host: bool) -> None:
        """Each directory is read at its `path` and named by its `source`. A later one wins."""
        self.on_host = on_host
        self.skipped: list[dict[str, str]] = []
        self._specs: dict[str, Spec] = {}
        self._clashes: dict[str, list[str]] = {}
        self._searched = ", ".join(directory["source"] for directory in spec_dirs) or "no directory"
        for directory in spec_dirs:
            self._read_directory(directory["path"], directory["source"])

    def _read_directory(self, path: str, source: str) -> None:
        try:
            files = sorted(name for name in os.listdir(path) if name.endswith((".json", ".yaml")))
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                self.skipped.append({"file": source, "reason": f"it can't be listed: {error.strerror}"})
            return
        here: dict[str, Spec] = {}
        for name in files:
            file = os.path.join(source, name)
            try:
                loaded = spec.load(self._located(path, name), file)
            except spec.VoidSpecError as error:
                self.skipped.append({"file": file, "reason": str(error)})
                continue
            for device_id in loaded.devices.keys() & here.keys():
                self._clashes.setdefault(device_id, [here[device_id].file]).append(file)
            here.update(dict.fromkeys(loaded.devices, loaded))
        self._specs.update(here)

    def _located(self, directory: str, name: str) -> str:
        path = os.path.join(directory, name)
        # In a container, such a link would lead to a file of the image's choosing.
        if not self.on_host and not paths.is_within(os.path.realpath(path), os.path.realpath(directory)):
            raise spec.VoidSpecError("it is a link out of its directory, which a sandbox can't follow; copy it there")
        return path

    def available(self) -> list[str]:
        return sorted(self._specs.keys() - self._clashes.keys())

    def spec_of(self, device_id: str) -> Spec:
        if device_id in self._clashes:
            raise BenchleaseError(
                "ambiguous_device",
                f"{device_id} is defined by {' and '.join(self._clashes[device_id])}",
                "Remove all but one of them.",
            )
        if device_id not in self._specs:
            raise self._unresolved(device_id)
        return self._specs[device_id]

    def _unresolved(self, device_id: str) -> BenchleaseError:
        import difflib

        near = difflib.get_close_matches(device_id, self.available())
        suggestion = f"Did you mean {' or '.join(near)}? " if near else ""
        if self.skipped:
            reasons = "; ".join(f"{entry['file']}: {entry['reason']}" for entry in self.skipped)
            return BenchleaseError(
                "malformed_spec",
                f"no valid spec defines {device_id}, and these were skipped: {reasons}",
                f"{suggestion}Correct the file, or generate it again with the vendor's tool.",
            )
        if not self._specs:
            return BenchleaseError(
                "missing_specs",
                f"{device_id} was asked for, but there is no .yaml or .json spec in {self._searched}",
                "Generate one with the vendor's tool.",
            )
        return BenchleaseError(
            "missing_device",
            f"no spec in {self._searched} defines {device_id}",
            f"{suggestion}cdi_resolve lists this host's IDs in `available`.",
        )
