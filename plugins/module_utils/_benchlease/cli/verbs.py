"""Every verb and option of the command, for its parser, its help and its completion."""

from __future__ import annotations

from .. import durations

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


def _size(text: str) -> int:
    import re

    if not (parts := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())):
        raise ValueError(f"{text!r} isn't a size, such as 512m or 32g")
    return round(float(parts[1]) * (1 << 10 * " kmgt".index(parts[2] or " ")))


def _flag(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


def _value(metavar: str, text: str, default: object = "", **more: object) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, "default": default, **more}


def _each(metavar: str, text: str, **more: object) -> dict[str, Any]:
    """An option that may be repeated."""
    return _value(metavar, text, [], action="append", **more)


FORMATS = ("table", "prometheus", "html")
_HOSTS = {"action": "append", "dest": "hosts"}
# After a colon comes what tells two options of one name apart.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "[targets]": {"metavar": "TARGET", "nargs": "*"},
    "targets": {"metavar": "TARGET", "nargs": "+"},
    "users": {"metavar": "USER", "nargs": "+"},
    "--target": _each("TARGET", "the lease on this target, instead of the lease that you are in", dest="targets"),
    "name": {"metavar": "NAME"},
    "names": {"metavar": "NAME", "nargs": "+"},
    "[path]": {"metavar": "PATH", "nargs": "?", "help": "as the workload would write it; with none, list its denials"},
    "image": {"metavar": "IMAGE"},
    "--host": _value(
        "HOST", "a bench to use over ssh, or several with commas (default: BENCHLEASE_HOSTS)", [], **_HOSTS
    ),
    "--format": _value("FORMAT", "table, prometheus or html", "table", choices=FORMATS, type=str.lower),
    "--tag": _each("TAG", "take any target with this tag, instead of naming one; several narrow the choice"),
    "--count": _value("N", "how many targets with the tag to take", 1, type=int),
    "--purpose": _value("TEXT", "tell others what you are doing"),
    "--as": _value("LABEL", "a name to show beside yours, such as a CI job's", dest="label"),
    "--wait": _flag("wait in the queue if the targets are busy"),
    "--timeout": _value("DURATION", "queue for at most this long, such as 90s or 2h", None, type=durations.seconds_in),
    "--priority": _value("N", "in the queue, from -100 to 100; above 0 is for admins", 0, type=int),
    "--evict": _flag("cut off your processes that have the hardware open (admins: anyone's)"),
    "--preempt": _flag("end the holder's lease, and go ahead of the queue (admins)"),
    "--now": _flag("kill the preempted lease's processes at once, with no grace"),
    "--join": _flag("enter the target's present lease: your own, or one shared with you"),
    "--send": _each("PATH", "with --host: copy this into a fresh directory there, and start in that"),
    "--fetch": _each("PATH", "with --host: copy this back from that directory, also after a failure"),
    "--forward": _each("[HERE:]PORT", "with --host: make this port of the lease reachable here"),
    "--admit-login": _flag("let this login in too, so that its ssh -L reaches the lease's ports"),
    "--container": _value("NAME", "a running container that you control", None),
    "--unit": _value("NAME", "a service of your own, or one that the bench allows", None),
    "--login": _flag("this login, with its ssh -L"),
    "--ttl": _value(
        "DURATION", "how long to hold it from now (default: 1h, or as before)", 0, type=durations.seconds_in
    ),
    "--token-file": _value("FILE", "keep the token here instead of in BENCHLEASE_TOKEN", None),
    "--broken": _value("REASON", "drain it too, so that nobody gets it until an admin resumes it", None),
    "--reason": _value("TEXT", "tell the others why"),
    "--by": _value("USER", "only this user's entries"),
    "--limit": _value("N", "how many entries (default: 30, or with --since all)", None, type=int),
    "--since": _value("DURATION", "go back this far, such as 12h or 7d", 0, type=durations.seconds_in),
    "--yaml": _flag("print only the targets"),
    "--config": _value("FILE", "YAML or JSON with the options of lease_confine_setup", None),
    "--user": _flag("without root: a ledger of your own, and advisory leases"),
    "--check": _flag("only say what would change"),
    "--force": _flag("go on even if a lease loses its target or its guard"),
    "--force:lease": _flag("act on your user's lease from outside, with no token; its holder is told"),
    "--remove": _flag("also remove every file, and the ledger"),
    "--env,-e": _each("NAME[=VALUE]", "add a variable; without a value, pass on yours"),
    "--workdir,-w": _value("DIRECTORY", "start here, not where the workload did", None),
    "--no-tty": _flag("give it no terminal, even if you have one"),
    "--lease": _each("TARGET", "lease this target for it, and give it the target's devices", dest="targets"),
    "--device": _each("ID", "give it this CDI device, such as nvidia.com/gpu=0"),
    "--name": _value("NAME", "the sandbox's name (default: a random one)", None),
    "--detach,-d": _flag("leave it running, and print its name"),
    "--interactive,-i": _flag("changes nothing: standard input is always passed on"),
    "--tty,-t": _flag("give it a terminal, even if you have none"),
    "--rm": _flag("changes nothing: it is removed afterwards, unless detached"),
    "--volume,-v": _each("SOURCE:PATH[:ro]", "mount a path of the host, or a named volume"),
    "--tmpfs": _each("PATH[:OPTIONS]", "mount a tmpfs"),
    "--workdir,-w:run": _value("DIRECTORY", "start here", None),
    "--user,-u:run": _value("USER[:GROUP]", "by default the image's, or 65534 if that is root", None),
    "--group-add": _each("GROUP", "add a group"),
    "--entrypoint": _value("PROGRAM", "instead of the image's entrypoint and command", None),
    "--network": _value("NETWORK", "such as bridge or host (default: none)", None),
    "--publish,-p": _each("[HOST_PORT:]PORT", "publish a port; it needs --network"),
    "--memory,-m": _value("SIZE", "such as 32g, or 0 for no limit (default: most of the host's)", None, type=_size),
    "--cpus": _value("N", "how many processors' time it may use", None, type=float),
    "--pids-limit": _value("N", "how many processes and threads, or -1 for no limit", None, type=int),
    "--shm-size": _value("SIZE", "of /dev/shm (default: half of its memory)", None, type=_size),
    "--ulimit": _each("NAME=SOFT[:HARD]", "a resource limit, such as memlock=-1"),
    "--read-only": _flag("mount the image read-only"),
    "--pull": _value("WHEN", "missing, always or never", "missing", choices=("missing", "always", "never")),
    "--allow-read": _each("PATH", "let it read and run this too"),
    "--allow-write": _each("PATH", "let it write this too"),
    "--read-image": _flag("let it read all of the image's own files"),
    "--spec-dir": _each("DIRECTORY", "with Podman, each of its cdi_spec_dirs"),
    "--follow,-f": _flag("go on until it ends"),
    "--tail,-n": _value("N", "only the last N lines", None, type=int),
    "--json": _flag("print results and errors as JSON"),
    "--query": _value("JMESPATH", "print only this part of the JSON; text comes without quotes", None),
}
EVERYWHERE = ("--json", "--query")
NEED_A_COMMAND = ("run", "sandbox exec")
TAKE_A_COMMAND = (*NEED_A_COMMAND, "sandbox run")
_TAKING = (
    "[targets] --tag --count --purpose --as --wait --timeout --priority --evict --preempt --now --token-file --host"
)
_RUNNING = f"{_TAKING} --join --send --fetch --forward --admit-login"
_SHARING = "users --target --token-file --force:lease --host"

VERBS = {
    "run": Verb(
        "run",
        "hold targets while a command runs",
        _RUNNING,
        "run kv260 --purpose bring-up -- openocd -f board.cfg",
        "run --tag zynqmp --timeout 30m --as nightly -- make test",
        "run --tag zynqmp --host bench1,bench2 --wait --send top.bit -- openFPGALoader top.bit",
        "run kv260 --host bench1 --forward 3333 -- openocd -f board.cfg",
    ),
    "shell": Verb("run", "hold targets while your shell runs", _RUNNING, "shell kv260 --wait", "shell --join kv260"),
    "acquire": Verb(
        "leases",
        "hold targets for a time, and print the lease's token",
        f"{_TAKING} --ttl",
        "acquire kv260 --ttl 2h --token-file ~/kv260.token",
    ),
    "renew": Verb(
        "leases",
        "extend a lease from `acquire`",
        "[targets] --ttl --token-file --force:lease --host",
        "renew --ttl 90m",
    ),
    "release": Verb(
        "leases",
        "end a lease",
        "[targets] --broken --token-file --force:lease --host",
        "release",
        "release --broken 'no video on HDMI'",
        "release kv260 --force",
    ),
    "share": Verb(
        "leases", "let others join your lease", _SHARING, "share bob", "share bob --token-file ~/kv260.token"
    ),
    "unshare": Verb("leases", "shut a guest out again, and stop what they run in the lease", _SHARING, "unshare bob"),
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
    "log": Verb(
        "lists", "show the history of leases", "[targets] --by --since --limit --host", "log kv260 --limit 100"
    ),
    "usage": Verb(
        "lists",
        "show who held and waited for how long, by default in the last week",
        "--since --host",
        "usage --since 30d",
    ),
    "cables": Verb(
        "lists", "list the USB cables, and draft a target for each", "--yaml --host", "cables --yaml >bench.yml"
    ),
    "doctor": Verb(
        "diagnosis", "check that a bench has all that leases need", "--host", "doctor", "doctor --host bench1,bench2"
    ),
    "preempt": Verb(
        "leases", "end others' leases (admins)", "targets --reason --now --host", "preempt kv260 --reason demo"
    ),
    "drain": Verb(
        "leases", "grant no new leases on targets (admins)", "targets --reason --host", "drain kv260 --reason 'new fan'"
    ),
    "resume": Verb("leases", "grant leases on drained targets again (admins)", "targets --host", "resume kv260"),
    "confine install": Verb(
        "confine",
        "set up this bench without Ansible",
        "--config --user --check --force",
        "confine install --config bench.yml",
    ),
    "confine setup": Verb("confine", "attach the guard, and repair the files", "--check", "confine setup"),
    "confine status": Verb(
        "confine", "show whether the guard is on, and which installed files have changed", "", "confine status"
    ),
    "confine teardown": Verb(
        "confine",
        "detach the guard, which makes leases advisory",
        "--remove --check --force",
        "confine teardown --remove",
    ),
    "sandbox run": Verb(
        "sandbox_run",
        "run an image in a new sandbox, as docker run would",
        "image --lease --tag --count --device --wait --timeout --purpose --name --detach,-d --volume,-v --tmpfs"
        " --env,-e --workdir,-w:run --user,-u:run --group-add --entrypoint --network --publish,-p --memory,-m --cpus"
        " --pids-limit --shm-size --ulimit --read-only --pull --allow-read --allow-write --read-image --spec-dir"
        " --tty,-t --no-tty --interactive,-i --rm",
        "sandbox run --tag gpu --wait -v .:/job pytorch/pytorch -- python /job/train.py",
        "sandbox run --device nvidia.com/gpu=0 -d --name llm ollama/ollama",
    ),
    "sandbox ls": Verb("sandboxes", "list the sandboxes", "", "sandbox ls"),
    "sandbox logs": Verb(
        "sandboxes", "show what a sandbox has printed", "name --follow,-f --tail,-n", "sandbox logs -f llm"
    ),
    "sandbox rm": Verb("sandbox_run", "stop and remove sandboxes, and end their leases", "names", "sandbox rm llm"),
    "sandbox exec": Verb(
        "sandboxes",
        "run a command in a sandbox, confined as its workload is",
        "name --env,-e --workdir,-w --no-tty",
        "sandbox exec trainer -- nvidia-smi",
    ),
    "sandbox why": Verb(
        "sandboxes",
        "say which of a sandbox's rules allow a path, or what it was denied",
        "name [path]",
        "sandbox why trainer",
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
