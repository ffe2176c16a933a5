"""The `benchlease` command's entry point."""

from __future__ import annotations

from ..errors import BenchleaseError
from .client import Helper


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    words, command = arguments[:split], arguments[split + 1 :]
    try:
        if words[:1] == ["sandbox"]:
            return _sandbox(words, command)
        helper = Helper()
        if words and not {"-h", "--help"} & set(words):
            if words[0] == "run":
                from .runner import continue_in_child

                continue_in_child()
            # The helper takes about as long to start as the imports below, so let it start meanwhile.
            helper.start()
        from .arguments import parse
        from .verbs import VERBS

        options = parse(words, command)
        VERBS[options.verb](options, helper)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        from .output import fail

        return fail(BenchleaseError.of(error), as_json="--json" in words)
    return 0


def _sandbox(words: list[str], command: list[str]) -> int:
    from . import sandboxes
    from .arguments import parse

    options = parse(words, command)
    return sandboxes.execute(options) if command else sandboxes.why(options)
