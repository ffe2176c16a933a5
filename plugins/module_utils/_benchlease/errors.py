"""The one error type."""

from __future__ import annotations

import sys

CANNOT_RUN = {"command_not_found": 127, "command_not_executable": 126}  # As a shell's statuses.
EXIT_STATUS = {**dict.fromkeys(("busy", "timeout", "device_in_use", "queue_full"), 75), "usage": 2, **CANNOT_RUN}
JOINERS = "\u200c\u200d"
# Python calls these unprintable, but Persian, French, Japanese and emoji are written with them.
ORDINARY = JOINERS + "\xa0\u202f\u3000"


def printable(text: str) -> str:
    """Others' text must not steer a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() or letter in ORDINARY else ascii(letter)[1:-1] for letter in text)


class BenchleaseError(Exception):
    """`code` is stable, `msg` names the thing at fault, and `hint` says what to do."""

    def __init__(self, code: str, msg: str, hint: str) -> None:
        super().__init__(msg)
        self.code = code
        self.msg = msg
        self.hint = hint

    def copy(self) -> BenchleaseError:
        """For raising a stored error, whose traceback would grow with each raise."""
        return BenchleaseError(self.code, self.msg, self.hint)

    def as_dict(self) -> dict[str, str]:
        return {"code": self.code, "msg": self.msg, "hint": self.hint}

    def as_lines(self) -> str:
        return f"benchlease: {printable(self.msg)} [{self.code}]\nbenchlease: {printable(self.hint)}\n"

    def report(self, as_json: bool = False) -> int:
        """Tell the user of the command. Returns its exit status."""
        if as_json:
            import json

            sys.stdout.write(json.dumps(self.as_dict(), indent=2) + "\n")
            sys.stdout.flush()
        else:
            sys.stderr.write(self.as_lines())
        return EXIT_STATUS.get(self.code, 1)

    @classmethod
    def of(cls, error: Exception, cause: BenchleaseError | None = None) -> BenchleaseError:
        """Any failure in this form, with what failed in its clean-up. `cause` is the caller's own wording of it."""
        cause = cause or cls._converted(error)
        if failures := vars(error).get("clean_up_failures"):
            return cls(cause.code, f"{cause.msg}; the clean-up failed too: {'; '.join(failures)}", cause.hint)
        return cause

    @classmethod
    def _converted(cls, error: Exception) -> BenchleaseError:
        if isinstance(error, cls):
            return error
        if isinstance(error, OSError):
            return cls("system_error", str(error), "Fix what the operating system reports, then try again.")
        if isinstance(error, ImportError):
            hint = "Install it for the Python that runs this, as the role gpu_sandbox_host does."
            return cls("missing_dependency", f"this host's Python lacks a library: {error}", hint)
        return cls(
            "internal_error", f"{type(error).__name__}: {error}", "This is a bug in benchlease; please report it."
        )
