"""The paths that an image's configuration and the command name. image_rules.py decides which of them get a rule."""

from __future__ import annotations

import os
import stat

from ...cdi import paths

MAX_PATHS = 1024
MAX_SCRIPTS = 32
MAX_SCRIPT_BYTES = 64 << 10
# Each holds directories or files, with colons between them.
VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "BASH_ENV"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "VIRTUAL_ENV", "UV_PYTHON_INSTALL_DIR", "PYENV_ROOT"),
    *("CONDA_PREFIX", "CONDA_DIR", "MAMBA_ROOT_PREFIX", "NODE_PATH", "CLASSPATH", "JAVA_HOME", "PERL5LIB"),
    *("GEM_HOME", "GEM_PATH", "GOROOT", "GOPATH", "CARGO_HOME", "RUSTUP_HOME", "R_LIBS", "JULIA_DEPOT_PATH"),
)
# A directory with one of these names is part of an environment, if one of the marks is beside it.
PARTS = ("bin", "sbin", "lib", "lib64", "shims", "condabin")
MARKS = ("lib", "lib64", "pyvenv.cfg", "conda-meta", "versions")
SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh")
SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".jar", ".rb", ".pl", ".R", ".jl", "/activate")
BETWEEN_WORDS = str.maketrans(dict.fromkeys("\"'`;&|()<>=", " "))


def listing(directory: str) -> list[str]:
    """The path of each entry. Empty if it can't be read."""
    try:
        return [os.path.join(directory, name) for name in sorted(os.listdir(directory))]
    except OSError:
        return []


def text_of(path: str, most: int = MAX_SCRIPT_BYTES) -> str:
    """The start of a regular file. Empty for anything else, which might block."""
    try:
        if os.path.isfile(path) and not paths.is_kernels(os.path.realpath(path)):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(most))
    except OSError:
        pass
    return ""


def scratch_in_run() -> list[str]:
    """The directories that the image has made in /run for this user or for everyone, such as a database's socket's."""
    found = []
    for path in listing("/run")[:MAX_PATHS]:
        status = os.lstat(path) if os.path.lexists(path) else None
        if (
            status
            and stat.S_ISDIR(status.st_mode)
            and (status.st_mode & stat.S_IWOTH or 0 < status.st_uid == os.getuid())
        ):
            found.append(path)
    return found


def _is_script(path: str) -> bool:
    return os.path.isfile(path) and (path.endswith(SCRIPT_SUFFIXES) or os.access(path, os.X_OK))


class ToRead:
    """`paths` has the programs, scripts, files and environments, as they are spelled. Some may not exist."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.paths: dict[str, None] = {}
        self._scripts: set[str] = set()
        self._search_path = environment.get("PATH", os.defpath).split(":")[:MAX_PATHS]
        self._add_program(command[0])
        is_for_a_shell = False
        for word in command[:MAX_PATHS]:
            if is_for_a_shell:
                self._add_shell_text(word)
            self._add_argument(word.partition("=")[2] if word.startswith("-") else word)
            is_for_a_shell = is_for_a_shell or os.path.basename(word) in SHELLS
        for name in VARIABLES:
            for entry in filter(None, environment.get(name, "").split(":")[:MAX_PATHS]):
                self._add_with_environment(entry.removesuffix("/*"))

    def _add(self, path: str) -> bool:
        """Returns whether it is new."""
        is_new = path not in self.paths and len(self.paths) < MAX_PATHS and os.path.exists(path)
        if is_new:
            self.paths[path] = None
        return is_new

    def _add_argument(self, word: str) -> None:
        if _is_script(word):
            self._add_script(word)
        else:
            self._add(word)

    def _add_shell_text(self, text: str) -> None:
        """Only the programs and scripts that it has by their full paths. What else a word means is for the shell."""
        words = dict.fromkeys(text.replace("\0", " ").translate(BETWEEN_WORDS).split())
        for word in [word for word in words if word.startswith("/")][:MAX_PATHS]:
            if _is_script(word):
                self._add_script(word)

    def _add_program(self, name: str) -> None:
        candidates = [name] if "/" in name else [os.path.join(place, name) for place in self._search_path]
        for path in candidates:
            if os.path.isfile(path) and os.access(path, os.X_OK):
                self._add_script(path)
                return

    def _add_script(self, path: str) -> None:
        """Or a compiled program."""
        self._add(path)
        if path in self._scripts or len(self._scripts) >= MAX_SCRIPTS:
            return
        self._scripts.add(path)
        for spelling in (os.path.abspath(path), os.path.realpath(path)):
            if os.path.basename(directory := os.path.dirname(spelling)) in PARTS:
                self._add_environment_around(directory)
        is_script = text_of(path, 2) == "#!"
        text = text_of(path) if is_script or path.endswith(".sh") else ""
        words = text.partition("\n")[0][2:].split() if is_script else ["sh"] * bool(text)
        if words and os.path.basename(words[0]) == "env":
            self._add_program(words.pop(0))
            words = [word for word in words if not (word.startswith("-") or "=" in word)]
        if words:
            self._add_program(words[0])
        if words and os.path.basename(words[0]) in SHELLS:
            self._add_shell_text(text)
            self._add_drop_ins(path)

    def _add_drop_ins(self, script: str) -> None:
        """For docker-entrypoint.sh: /docker-entrypoint.d, /docker-entrypoint-initdb.d, and the like beside it."""
        stem = os.path.splitext(os.path.basename(script))[0]
        for path in (*listing("/"), f"{os.path.splitext(script)[0]}.d"):
            if path.endswith(".d") and os.path.basename(path).startswith((stem, "docker-entrypoint")):
                self._add(path)

    def _add_with_environment(self, path: str) -> None:
        if self._add(path):
            self._add_interpreter_of(path)
            self._add_environment_around(os.path.abspath(path))

    def _add_environment_around(self, path: str) -> None:
        parent, name = os.path.split(path)
        if name == ".bin":  # Of node_modules.
            self._add(parent)
        elif name in PARTS and any(os.path.exists(f"{parent}/{mark}") for mark in MARKS if mark != name):
            self._add_with_environment(parent)

    def _add_interpreter_of(self, venv: str) -> None:
        """uv and pyenv keep theirs outside /usr."""
        for key, _, value in (line.partition("=") for line in text_of(f"{venv}/pyvenv.cfg").splitlines()):
            if key.strip() == "home" and len(self._scripts) < MAX_SCRIPTS:
                self._scripts.add(f"{venv}/pyvenv.cfg")
                self._add_with_environment(value.strip())
