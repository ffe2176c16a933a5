"""Every verb and option of the command, for its parser, its help and its completion."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable
    from typing import Any

    from ..client.connection import Connection

    Actions = dict[str, Callable[[Namespace, Connection], int | None]]


class Verb:
    def __init__(self, family: str, summary: str, takes: str, *examples: str) -> None:
        self.family = family  # The file that carries it out.
        self.summary = summary
        self.takes = takes.split()  # Keys of ARGUMENTS.
        self.examples = examples


def _flag(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


def _value(metavar: str, text: str, default: object = "", **more: object) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, "default": default, **more}


FORMATS = ("table", "prometheus", "html")
_HOSTS = {"action": "append", "dest": "hosts"}
# After a colon comes what tells two options of one name apart.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "[targets]": {"metavar": "TARGET", "nargs": "*"},
    "targets": {"metavar": "TARGET", "nargs": "+"},
    "users": {"metavar": "USER", "nargs": "+"},
    "--target": _value(
        "TARGET", "the lease on this one, instead of the one you are in", [], action="append", dest="targets"
    ),
    "name": {"metavar": "NAME"},
    "path": {"metavar": "PATH", "help": "as the workload would write it"},
    "--host": _value("HOST", "go there over ssh; several with commas (default: BENCHLEASE_HOSTS)", [], **_HOSTS),
    "--format": _value("FORMAT", "table, prometheus or html", "table", choices=FORMATS, type=str.lower),
    "--tag": _value(
        "TAG", "take any target with this tag, instead of naming one; several narrow the choice", [], action="append"
    ),
    "--count": _value("N", "take this many of them", 1, type=int),
    "--purpose": _value("TEXT", "tell others what you are doing"),
    "--as": _value("LABEL", "a name to show beside yours, such as a CI job's", dest="label"),
    "--wait": _flag("queue for it, if it is busy"),
    "--timeout": _value("DURATION", "queue for at most this long, such as 90s or 2h", None, type="duration"),
    "--priority": _value("N", "from -100 to 100; above 0 needs an admin", 0, type=int),
    "--evict": _flag("cut off processes that have it open; other users' needs an admin"),
    "--preempt": _flag("end the holder's lease, and go ahead of the queue (admins)"),
    "--now": _flag("kill the preempted lease's processes at once, with no grace"),
    "--join": _flag("use the lease that is on it: your own, or one shared with you"),
    "--admit-login": _flag("let this login in too, so that its ssh -L reaches the lease's ports"),
    "--container": _value("NAME", "a running container that you control", None),
    "--unit": _value("NAME", "a service of your own, or one that the bench allows", None),
    "--login": _flag("this login, with its ssh -L"),
    "--ttl": _value("DURATION", "how long to hold it from now (default: 1h, or as before)", 0, type="duration"),
    "--token-file": _value("FILE", "keep the token here instead of in BENCHLEASE_TOKEN", None),
    "--broken": _value("REASON", "drain it too, so that nobody gets it until an admin resumes it", None),
    "--reason": _value("TEXT", "tell the others why"),
    "--by": _value("USER", "only this user's entries"),
    "--limit": _value("N", "how many entries (default: 30, or with --since all)", None, type=int),
    "--since": _value("DURATION", "go back this far, such as 12h or 7d", 0, type="duration"),
    "--yaml": _flag("print only the targets"),
    "--config": _value("FILE", "YAML or JSON with the options of lease_confine_setup", None),
    "--user": _flag("without root: a ledger of your own, and advisory leases"),
    "--check": _flag("only say what would change"),
    "--force": _flag("even if a lease loses its target or its guard"),
    "--force:lease": _flag("act on your user's lease from outside, with no token; its holder is told"),
    "--remove": _flag("also remove every file, and the ledger"),
    "--env,-e": _value("NAME[=VALUE]", "add a variable; without a value, pass on yours", [], action="append"),
    "--workdir,-w": _value("DIRECTORY", "start here, not where the workload did", None),
    "--no-tty": _flag("give it no terminal, even if you have one"),
    "--json": _flag("print results and errors as JSON"),
    "--query": _value("JMESPATH", "print only this part of the JSON; text comes without quotes", None),
}
EVERYWHERE = ("--json", "--query")
TAKE_A_COMMAND = ("run", "sandbox exec")
_TAKING = (
    "[targets] --tag --count --purpose --as --wait --timeout --priority --evict --preempt --now --token-file --host"
)
_SHARING = "users --target --token-file --force:lease --host"

VERBS = {
    "run": Verb(
        "run",
        "run a command while holding targets, or inside the token's lease",
        f"{_TAKING} --join --admit-login",
        "run kv260 --purpose bring-up -- openocd -f board.cfg",
        "run --tag zynqmp --timeout 30m --as nightly -- make test",
        "run --tag zynqmp --host bench1,bench2 --wait -- make test",
    ),
    "shell": Verb(
        "run", "the same with your shell", f"{_TAKING} --join --admit-login", "shell kv260 --wait", "shell --join kv260"
    ),
    "acquire": Verb(
        "leases",
        "hold targets for a time, and print the lease's token",
        f"{_TAKING} --ttl",
        "acquire kv260 --ttl 2h --token-file ~/kv260.token",
    ),
    "renew": Verb(
        "leases", "hold them for longer", "[targets] --ttl --token-file --force:lease --host", "renew --ttl 90m"
    ),
    "release": Verb(
        "leases",
        "end the token's lease, or those on targets",
        "[targets] --broken --token-file --force:lease --host",
        "release",
        "release --broken 'no video on HDMI'",
        "release kv260 --force",
    ),
    "share": Verb(
        "leases", "let others join your lease", _SHARING, "share bob", "share bob --token-file ~/kv260.token"
    ),
    "unshare": Verb("leases", "take that back, and stop what they run in it", _SHARING, "unshare bob"),
    "env": Verb(
        "leases",
        "print the variables that name a lease's hardware",
        "[targets] --join --token-file --host",
        "env kv260",
    ),
    "admit": Verb(
        "leases",
        "let a container, a service or this login into your lease",
        "[targets] --container --unit --login --token-file --force:lease",
        "admit --container ci-job",
        "admit --unit labgrid-exporter",
    ),
    "status": Verb(
        "status",
        "show who holds what, and who waits",
        "[targets] --format --host",
        "status --host bench1,bench2",
        "status --query \"targets[?state=='free'].name\"",
    ),
    "why": Verb("diagnosis", "explain why a device won't open", "[targets] --host", "why", "why kv260"),
    "conflicts": Verb("lists", "show who has a target's devices open", "[targets] --host", "conflicts kv260"),
    "log": Verb("lists", "show what has happened", "[targets] --by --since --limit --host", "log kv260 --limit 100"),
    "usage": Verb(
        "lists", "show who held what and waited, by default for a week", "--since --host", "usage --since 30d"
    ),
    "cables": Verb("lists", "list what is plugged in, with targets for it", "--yaml", "cables --yaml >bench.yml"),
    "doctor": Verb("diagnosis", "check what leases depend on", "", "doctor"),
    "preempt": Verb(
        "leases", "end others' leases (admins)", "targets --reason --now --host", "preempt kv260 --reason demo"
    ),
    "drain": Verb(
        "leases", "grant no new leases (admins)", "targets --reason --host", "drain kv260 --reason 'new fan'"
    ),
    "resume": Verb("leases", "undo a drain (admins)", "targets --host", "resume kv260"),
    "confine install": Verb(
        "confine",
        "set up this bench without Ansible",
        "--config --user --check --force",
        "confine install --config bench.yml",
    ),
    "confine setup": Verb("confine", "attach the guard, and repair the files", "--check", "confine setup"),
    "confine status": Verb(
        "confine", "show the mode, who holds which cable, and for root what has drifted", "", "confine status"
    ),
    "confine teardown": Verb("confine", "take the guard off", "--remove --check --force", "confine teardown --remove"),
    "sandbox exec": Verb(
        "sandboxes",
        "run a command in a sandbox, confined as its workload is",
        "name --env,-e --workdir,-w --no-tty",
        "sandbox exec trainer -- nvidia-smi",
    ),
    "sandbox why": Verb(
        "sandboxes",
        "say which of a sandbox's rules allow a path",
        "name path",
        "sandbox why trainer /data/model.bin",
    ),
    "completion": Verb(
        "completion", "print the line that sets up completion in bash or zsh", "", "completion >>~/.zshrc"
    ),
}


def spellings(key: str) -> list[str]:
    return key.partition(":")[0].strip("[]").split(",")


def named_by(words: list[str]) -> str | None:
    return next((verb for verb in (" ".join(words[:1]), " ".join(words[:2])) if verb in VERBS), None)
