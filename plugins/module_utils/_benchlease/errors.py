"""The one error type."""

from __future__ import annotations


def printable(text: str) -> str:
    """Others' text must not steer a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


class BenchleaseError(Exception):
    """`code` is stable, `msg` names the thing at fault, and `hint` says what to do."""

    def __init__(self, code: str, msg: str, hint: str) -> None:
        super().__init__(msg)
        self.code = code
        self.msg = msg
        self.hint = hint

    def as_dict(self) -> dict[str, str]:
        return {"code": self.code, "msg": self.msg, "hint": self.hint}

    def as_lines(self) -> str:
        return f"benchlease: {printable(self.msg)} [{self.code}]\nbenchlease: {printable(self.hint)}\n"

    @classmethod
    def of(cls, error: Exception) -> BenchleaseError:
        """Any failure in this form, for the outermost handler of an interface."""
        if isinstance(error, cls):
            return error
        if isinstance(error, OSError):
            return cls("system_error", str(error), "Fix what the operating system reports, then try again.")
        if isinstance(error, ImportError):
            hint = "Install it for the Python that Ansible uses there, as the role gpu_sandbox_host does."
            return cls("missing_dependency", f"this host's Python lacks a library: {error}", hint)
        return cls(
            "internal_error", f"{type(error).__name__}: {error}", "This is a bug in benchlease; please report it."
        )
