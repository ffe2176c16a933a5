"""`cables`, `doctor` and `usage` on other benches. Of several, each has a section."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..client import remote
from ..errors import BenchleaseError
from ..protocol import requests
from . import diagnosis, lists, output

if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

# By verb: the request, and how its answer is shown.
SURVEYS: dict[str, tuple[Callable[[Namespace], requests.Request[Any]], Callable[[Namespace, Any], None]]] = {
    "cables": (lambda _: requests.Cables(), lists.say_cables),
    "doctor": (lambda _: requests.Doctor(), diagnosis.say_checks),
    "usage": (lists.usage_request, lists.say_usage),
}


def of_fleet(options: Namespace, hosts: list[str]) -> int:
    """The status is 1 if a bench gave no answer, or a check has failed."""
    request, say = SURVEYS[options.verb]
    answers = remote.ask_each(hosts, request(options))

    def say_all(_: object) -> None:
        for number, (host, answer) in enumerate(answers.items()):
            output.emit("\n" * bool(number) + f"# {host}")
            if isinstance(answer, BenchleaseError):
                output.say(f"# {answer.msg} [{answer.code}]")
            else:
                say(options, answer)

    if len(hosts) > 1:
        entries = [
            {"host": host, "error": x.as_dict()}
            if isinstance(x, BenchleaseError)
            else {"host": host, "error": None, **x}
            for host, x in answers.items()
        ]
        output.result(options, {"benches": entries}, say_all)
    elif isinstance(only := answers[hosts[0]], BenchleaseError):
        raise only
    else:
        output.result(options, only, lambda answer: say(options, answer))
    return int(
        any(isinstance(x, BenchleaseError) or ("checks" in x and diagnosis.has_failed(x)) for x in answers.values())
    )
