"""Docker's daemon.json, changed so that it can be put back."""

from __future__ import annotations

import json
import os
import stat
from pathlib import Path
from typing import Any

from ..errors import BenchleaseError
from . import files

BACKUP_SUFFIX = ".before-benchlease"


class DaemonConfig:
    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # A link stays a link.
        exists = os.path.exists(self.path)
        self._status = os.stat(self.path) if exists else None
        self._content = Path(self.path).read_bytes() if exists else b""
        try:
            self.settings = json.loads(self._content) if self._content.strip() else {}
            if not isinstance(self.settings, dict) or not isinstance(self.settings.get("features") or {}, dict):
                raise ValueError("it, and its `features`, must be objects")
        except (ValueError, RecursionError) as error:
            hint = "Correct it; the daemon wouldn't start with it either. It can't have comments or a trailing comma."
            raise BenchleaseError("invalid_config", f"{path} isn't valid: {error}", hint) from None
        self.features = self.settings.get("features") or {}
        self.backup = self.path + BACKUP_SUFFIX

    def _write(self, path: str, text: str, is_checked: bool = False) -> None:
        file = files.File(path, text, check=_validate if is_checked else None)
        if status := self._status:
            file = file._replace(mode=stat.S_IMODE(status.st_mode), owner=(status.st_uid, status.st_gid))
        file.write()

    def _text(self) -> str:
        return self._content.decode(errors="surrogateescape")

    def with_features(self, features: dict[str, object]) -> dict[str, Any]:
        return {**self.settings, "features": features}

    def store(self, settings: dict[str, Any]) -> None:
        self._write(self.path, json.dumps(settings, indent=2) + "\n", is_checked=True)

    def back_up(self) -> None:
        """An empty copy stands for no file."""
        self._write(self.backup, self._text())

    def restore(self) -> None:
        if self._status:
            self._write(self.path, self._text())
        else:
            files.remove(self.path)
        files.remove(self.backup)

    def diff(self, features: dict[str, object]) -> dict[str, object]:
        headers = {"before_header": self.path, "after_header": self.path}
        return {**headers, "before": {"features": self.features}, "after": {"features": features}}


def _validate(draft: str) -> None:
    files.run("dockerd", "--validate", "--config-file", draft)
