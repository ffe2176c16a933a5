"""The context file: which devices a container was given, and where in it the specs are."""

from __future__ import annotations

import json

from ..errors import BenchleaseError
from . import files, names, paths

VERSION = 1
MAX_MEBIBYTES = 1


class Context:
    def __init__(self, runtime: str, selected_devices: list[str], spec_dirs: list[dict[str, str]]) -> None:
        """A directory's `source` is for messages, and is never opened."""
        if not (
            isinstance(runtime, str)
            and isinstance(selected_devices, list)
            and isinstance(spec_dirs, list)
            and all(isinstance(device_id, str) for device_id in selected_devices)
            and all(isinstance(d, dict) and type(d.get("path")) is type(d.get("source")) is str for d in spec_dirs)
        ):
            raise TypeError("expected a runtime name, a list of IDs, and spec_dirs that each have path and source")
        self.runtime = runtime
        self.selected_devices = names.checked_ids(selected_devices)
        self.spec_dirs = [{"path": paths.normal(d["path"], "spec_dirs"), "source": d["source"]} for d in spec_dirs]

    def dump(self) -> bytes:
        return json.dumps({"version": VERSION, **vars(self)}).encode()

    @classmethod
    def load(cls, path: str) -> Context:
        try:
            fields = json.loads(files.read(path, MAX_MEBIBYTES))
            if type(fields["version"]) is not int or fields["version"] != VERSION:
                raise ValueError(f"it has version {fields['version']!r}, and this release reads version {VERSION}")
            return cls(fields["runtime"], fields["selected_devices"], fields["spec_dirs"])
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BenchleaseError(
                "invalid_context", f"{path} isn't a usable context file: {problem}", "Its format is in docs/cdi.md."
            ) from None
