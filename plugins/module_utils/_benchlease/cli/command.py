"""The `benchlease` command's entry point."""

from __future__ import annotations

import os
import sys

from .. import quick_json
from ..client.connection import Connection
from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

WITHOUT_KEEPER = ("sandbox", "confine", "cables", "completion", "--complete", "--version", "help")


def as_script() -> int:
    return main(sys.argv[1:])


def main(arguments: list[str]) -> int:
    words: list[str] = []
    try:
        entering = {}
        if arguments[:1] == ["--enter"]:  # From a `run` on another machine, which holds the lease.
            entering = quick_json.loads(bytes.fromhex(arguments[1]))
            arguments = entering["arguments"]
        split = arguments.index("--") if "--" in arguments else len(arguments)
        words = arguments[:split]
        return _main(words, arguments[split + 1 :], entering) or 0
    except (KeyboardInterrupt, EOFError):  # Whoever asked has given up, or is gone.
        return 130
    except BrokenPipeError:  # As in: benchlease log | head
        return 141
    except Exception as error:
        return BenchleaseError.of(error).report(as_json=any(word.startswith(("--json", "--query")) for word in words))


def _main(words: list[str], command: list[str], entering: dict[str, object]) -> int | None:
    keeper, first = Connection(), words[0] if words else "help"
    names_hosts = bool(os.environ.get("BENCHLEASE_HOSTS")) or any(word.startswith("--host") for word in words)
    is_here = bool(entering) or first == "--agent" or not names_hosts
    if is_here and first not in WITHOUT_KEEPER and not {"-h", "--help"} & set(words):
        # sudo takes about as long as the imports below, so let it start meanwhile.
        keeper.start(helper_stays=first in ("run", "shell"))
    if first == "--agent":
        from .agent import serve

        return serve(keeper)
    if first == "--complete":
        from .completion import complete

        return complete()
    from .arguments import parse

    options = parse(words, command)
    options.entering = entering
    if "hosts" in options and not entering and (names_hosts or _has_token_from_elsewhere(options)):
        from .remote import carry_out

        return carry_out(options, lambda bench: _carry_out(options, bench or keeper))
    return _carry_out(options, keeper)


def _has_token_from_elsewhere(options: Namespace) -> bool:
    from . import tokens

    return (tokens.counts(options) or options.verb in ("run", "shell")) and bool(tokens.host_of(options))


def _carry_out(options: Namespace, keeper: Connection) -> int | None:
    """Only the verb's own file is imported."""
    if options.family == "run":
        from .run import ACTIONS
    elif options.family == "leases":
        from .leases import ACTIONS
    elif options.family == "status":
        from .status import ACTIONS
    elif options.family == "lists":
        from .lists import ACTIONS
    elif options.family == "diagnosis":
        from .diagnosis import ACTIONS
    elif options.family == "confine":
        from .confine import ACTIONS
    elif options.family == "completion":
        from .completion import ACTIONS
    elif options.family == "sandbox_run":
        from .sandbox_run import ACTIONS
    else:
        from .sandboxes import ACTIONS
    return ACTIONS[options.verb](options, keeper)
