"""What each verb of the command does."""

from __future__ import annotations

import os

from ..kernel import procfs, spawn
from . import output, tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from .client import Helper


def _run(options: Namespace, helper: Helper) -> None:
    token = tokens.read(options.token_file, required=not options.targets)
    lease = {"targets": options.targets, "label": options.label, "purpose": options.purpose, "token": token}
    output.note_lease(helper.ask("run", pid=os.getpid(), **lease))
    spawn.become(options.command, procfs.initial_environment())


def _acquire(options: Namespace, helper: Helper) -> None:
    receipt = helper.ask(
        "acquire", targets=options.targets, label=options.label, purpose=options.purpose, ttl=options.ttl
    )
    token = receipt["token"]
    try:
        if options.token_file:
            tokens.write(options.token_file, receipt.pop("token"))
        if options.json:
            output.say_json(receipt)
        elif not options.token_file:
            output.say(token)
    except OSError:  # Nobody could use this lease.
        helper.ask("release", token=token)
        raise
    output.note_lease(receipt)


def _release(options: Namespace, helper: Helper) -> None:
    token = "" if options.targets else tokens.read(options.token_file, required=True)
    reply = helper.ask("release", targets=options.targets, token=token)
    if options.json:
        output.say_json(reply)
    else:
        names = [name for lease in reply["released"] for name in lease["targets"]]
        output.note(f"released {', '.join(names)}" if names else f"nobody holds {', '.join(options.targets)}")


def _status(options: Namespace, helper: Helper) -> None:
    (output.say_json if options.json else output.say_status)(helper.ask("status"))


VERBS = {"run": _run, "acquire": _acquire, "release": _release, "status": _status}
