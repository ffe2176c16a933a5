"""The `benchlease` command's entry point."""

from __future__ import annotations

from ..errors import BenchleaseError
from ..lease.client import Helper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

WITHOUT_HELPER = ("sandbox", "confine", "cables", "completion", "--complete", "--resume", "help")


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    words, command = arguments[:split], arguments[split + 1 :]
    try:
        helper, report = Helper(), None
        if words and words[0] not in WITHOUT_HELPER and not {"-h", "--help"} & set(words):
            if words[0] in ("run", "shell"):
                from .runner import continue_in_child

                report = continue_in_child()
            # The helper takes about as long to start as the imports below, so let it start meanwhile.
            helper.start()
        if words[:1] == ["--complete"]:
            from .completion import complete

            return complete()
        if words[:1] == ["--resume"]:
            from .relaunch import resume

            resume(words[1])
        from .arguments import parse

        options = parse(words, command)
        options.report = report
        return _carry_out(options, helper) or 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in: benchlease log | head
        return 141
    except Exception as error:
        from .output import fail

        return fail(BenchleaseError.of(error), as_json=any(word.startswith(("--json", "--query")) for word in words))


def _carry_out(options: Namespace, helper: Helper) -> int | None:
    """Only the verb's own file is imported."""
    if options.family == "leasing":
        from .leasing import VERBS
    elif options.family == "looking":
        from .looking import VERBS
    elif options.family == "diagnosing":
        from .diagnosing import VERBS
    elif options.family == "confine":
        from .confine import VERBS
    else:
        from .sandboxes import VERBS
    return VERBS[options.verb](options, helper)
