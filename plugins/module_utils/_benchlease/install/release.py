"""The installed code: one directory per release, named by its digest, so that an upgrade is one rename."""

from __future__ import annotations

import os
import shutil

from .. import sources
from ..config import locations
from . import files
from .manifest import PYTHON


class Release:
    def __init__(self) -> None:
        code = sources.read()
        self.path = f"{locations.LIBRARY}/{sources.digest(code)}"
        self._files = [files.File(f"{self.path}/{name}", content.decode()) for name, content in code.items()]

    def wanted(self) -> str:
        return "(the code of this release)\n"

    def present(self) -> str:
        if not os.path.exists(self.path):
            return ""
        return "(changed code)\n" if self._differing() else self.wanted()

    def _differing(self) -> list[files.File]:
        return [file for file in self._files if files.present(file.path) != file.wanted()]

    def write(self) -> None:
        self._remove_old_releases()
        for file in self._differing():
            file.write()
        # Users can't write the byte code, and compiling at each start would double the command's time.
        files.run(PYTHON, "-I", "-m", "compileall", "-q", "-f", self.path)

    def _remove_old_releases(self) -> None:
        """What is in use stays, for the commands that are starting just now."""
        in_use = "".join(map(files.present, (locations.KEEPER, locations.HELPER, locations.COMMAND)))
        for entry in os.scandir(locations.LIBRARY) if os.path.isdir(locations.LIBRARY) else ():
            if entry.is_dir(follow_symlinks=False) and entry.path != self.path and entry.path not in in_use:
                shutil.rmtree(entry.path)
