"""All the specs of some directories, and which of them defines each device ID."""

from __future__ import annotations

import os
import shlex

from ..errors import BenchleaseError
from . import paths, spec
from .spec import Spec

SUFFIXES = (".json", ".yaml")
MOST_NAMED = 5


def how_to_generate(file: str) -> str:
    return f"with the vendor's tool, such as: nvidia-ctk cdi generate --output={shlex.quote(file)}"


class Registry:
    def __init__(self, spec_dirs: list[dict[str, str]], on_host: bool) -> None:
        """Each directory is read at its `path` and named by its `source`. A later one wins."""
        self.on_host = on_host
        self.skipped: list[dict[str, str]] = []
        self._sources = [directory["source"] for directory in spec_dirs]
        self._specs: dict[str, Spec] = {}
        self._clashes: dict[str, list[Spec]] = {}
        self._misnamed: list[str] = []
        for directory in spec_dirs:
            self._read_directory(directory["path"], directory["source"])

    def _list(self, path: str, source: str) -> list[str]:
        try:
            if not os.path.islink(path):
                return sorted(os.listdir(path))
            reason = "it is a link, and the daemon reads only real directories"
        except FileNotFoundError:
            return []
        except OSError as error:
            reason = f"it can't be listed: {error.strerror}"
        self.skipped.append({"file": source, "reason": reason})
        return []

    def _read_directory(self, path: str, source: str) -> None:
        here: dict[str, Spec] = {}
        for name in self._list(path, source):
            file = os.path.join(source, name)
            if not name.endswith(SUFFIXES):
                if name.lower().endswith((*SUFFIXES, ".yml")):
                    self._misnamed.append(file)
                continue
            try:
                loaded = spec.load(self._located(path, name), file)
            except ValueError as error:
                self.skipped.append({"file": file, "reason": str(error)})
                continue
            for device_id in loaded.devices:
                if device_id in here:
                    self._clashes.setdefault(device_id, [here[device_id]]).append(loaded)
                here[device_id] = loaded
        self._specs.update(here)

    def _located(self, directory: str, name: str) -> str:
        path = os.path.join(directory, name)
        # In a container, such a link would lead to a file of the image's choosing.
        if not self.on_host and not paths.is_within(os.path.realpath(path), os.path.realpath(directory)):
            raise ValueError("it is a link out of its directory, which a sandbox can't follow; copy it there")
        return path

    def available(self) -> list[str]:
        return sorted(self._specs.keys() - self._clashes.keys())

    def spec_of(self, device_id: str) -> Spec:
        if device_id in self._clashes:
            places = (str(rival.place(device_id, "name")) for rival in self._clashes[device_id][:MOST_NAMED])
            raise BenchleaseError(
                "ambiguous_device",
                f"{device_id} is defined by {' and '.join(places)}",
                "Remove all but one of these files, or move the one that should win to a later directory.",
            )
        if device_id not in self._specs:
            raise self._unresolved(device_id)
        return self._specs[device_id]

    def _unresolved(self, device_id: str) -> BenchleaseError:
        import difflib

        searched = ", ".join(self._sources) or "no directory"
        near = difflib.get_close_matches(device_id, self.available())
        advice = f"Did you mean {' or '.join(near)}? " if near else ""
        if self._misnamed:
            advice += f"Only names that end in .yaml or .json count, so rename {', '.join(self._misnamed)}. "
        if self.skipped:
            reasons = "; ".join(f"{entry['file']}: {entry['reason']}" for entry in self.skipped)
            return BenchleaseError(
                "malformed_spec",
                f"no valid spec in {searched} defines {device_id}, and these were skipped: {reasons}",
                f"{advice}Correct the file, or generate it again {how_to_generate(self.skipped[0]['file'])}",
            )
        if not self._specs:
            file = os.path.join(self._sources[0] if self._sources else "", "devices.yaml")
            return BenchleaseError(
                "missing_specs",
                f"{device_id} was asked for, but there is no .yaml or .json spec in {searched}",
                f"{advice}Generate a spec {how_to_generate(file)}",
            )
        return BenchleaseError(
            "missing_device",
            f"no spec in {searched} defines {device_id}" + (f"; the nearest is {near[0]}" if near else ""),
            f"{advice}cdi_resolve lists this host's IDs in `available`.",
        )
