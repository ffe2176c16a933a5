"""The `benchlease` command's entry point."""

from __future__ import annotations

import os
import sys

from ..errors import BenchleaseError
from ..lease.client import Helper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

WITHOUT_HELPER = ("sandbox", "confine", "cables", "completion", "--complete", "--resume", "--version", "help")


def as_script() -> int:
    return main(sys.argv[1:])


def main(arguments: list[str]) -> int:
    words: list[str] = []
    try:
        entering = {}
        if arguments[:1] == ["--enter"]:  # From a `run` on another machine, which holds the lease.
            import json

            entering = json.loads(bytes.fromhex(arguments[1]))
            arguments = entering["arguments"]
        split = arguments.index("--") if "--" in arguments else len(arguments)
        words = arguments[:split]
        return _main(words, arguments[split + 1 :], entering) or 0
    except (KeyboardInterrupt, EOFError):  # Whoever asked has given up, or is gone.
        return 130
    except BrokenPipeError:  # As in: benchlease log | head
        return 141
    except Exception as error:
        from .output import fail

        return fail(BenchleaseError.of(error), as_json=any(word.startswith(("--json", "--query")) for word in words))


def _main(words: list[str], command: list[str], entering: dict[str, object]) -> int | None:
    helper, runner, first = Helper(), None, words[0] if words else "help"
    names_hosts = bool(os.environ.get("BENCHLEASE_HOSTS")) or any(word.startswith("--host") for word in words)
    is_here = bool(entering) or first == "--agent" or not names_hosts
    if is_here and first not in WITHOUT_HELPER and not {"-h", "--help"} & set(words):
        if first in ("run", "shell"):
            from .runner import Runner

            runner = Runner()
        # The helper takes about as long to start as the imports below, so let it start meanwhile.
        helper.start()
    if first == "--agent":
        from .agent import serve

        return serve(words[1], helper)
    if first == "--complete":
        from .completion import complete

        return complete()
    if first == "--resume":
        from .relaunch import resume

        resume(words[1])
    from .arguments import parse

    options = parse(words, command)
    options.runner, options.entering = runner, entering
    if "hosts" in options and not entering and (names_hosts or _has_token_from_elsewhere(options)):
        from .elsewhere import carry_out

        return carry_out(options, lambda bench: _carry_out(options, bench or helper))
    return _carry_out(options, helper)


def _has_token_from_elsewhere(options: Namespace) -> bool:
    from . import tokens

    return (tokens.counts(options) or options.verb in ("run", "shell")) and bool(tokens.host_of(options))


def _carry_out(options: Namespace, helper: Helper) -> int | None:
    """Only the verb's own file is imported."""
    if options.family == "leasing":
        from .leasing import ACTIONS
    elif options.family == "status":
        from .status import ACTIONS
    elif options.family == "looking":
        from .looking import ACTIONS
    elif options.family == "diagnosing":
        from .diagnosing import ACTIONS
    elif options.family == "confine":
        from .confine import ACTIONS
    elif options.family == "completion":
        from .completion import ACTIONS
    else:
        from .sandboxes import ACTIONS
    return ACTIONS[options.verb](options, helper)
