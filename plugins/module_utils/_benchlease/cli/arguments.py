"""The command line."""

from __future__ import annotations

import argparse
import re

from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

EXAMPLES = """examples:
  benchlease run kv260 --purpose bring-up -- openocd -f board.cfg

  export BENCHLEASE_TOKEN=$(benchlease acquire kv260 --ttl 2h)
  benchlease run -- vivado
  benchlease release

  benchlease sandbox exec trainer -- nvidia-smi
  benchlease sandbox why trainer /data/model.bin
"""
SUMMARIES = {
    "run": "run a command while holding targets, or inside the token's lease",
    "acquire": "hold targets for a time, and print the lease's token",
    "release": "end the token's lease, or the leases on the named targets",
    "status": "show who holds what",
    "sandbox exec": "run a command in a sandbox, confined as its workload is",
    "sandbox why": "say which of a sandbox's rules allow a path, or that none does",
}
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BenchleaseError("usage", message, f"See: {self.prog} --help")


def duration(text: str) -> int:
    part = r"(\d{1,9}(?:\.\d{1,9})?) ?([smhd]) ?"
    if not re.fullmatch(f"(?:{part})+", text.strip().lower()):
        raise argparse.ArgumentTypeError(f"{text!r} isn't a duration with a unit, such as 90s, 10m, 1h30m or 2d")
    return round(sum(float(number) * UNIT_SECONDS[unit] for number, unit in re.findall(part, text.lower())))


def _lease_options(parser: _Parser, verb: str) -> None:
    if verb != "status":
        parser.add_argument("targets", metavar="TARGET", nargs="+" if verb == "acquire" else "*")
        parser.add_argument("--token-file", metavar="FILE", help="keep the token here instead of in BENCHLEASE_TOKEN")
    if verb in ("run", "acquire"):
        parser.add_argument("--purpose", metavar="TEXT", default="", help="tell others what you are doing")
        parser.add_argument("--as", dest="label", default="", help="a name to show beside yours, such as a CI job's")
    if verb == "acquire":
        parser.add_argument("--ttl", type=duration, default=3600, help="how long to hold them (default: 1h)")
    if verb == "run":
        parser.usage = "%(prog)s [TARGET ...] [options] -- COMMAND ..."


def _sandbox_options(parser: _Parser, verb: str) -> None:
    parser.add_argument("name", metavar="NAME")
    if verb == "sandbox why":
        parser.add_argument("path", metavar="PATH", help="as the workload would write it")
        return
    parser.usage = "%(prog)s NAME [options] -- COMMAND ..."
    variable = "add a variable; without a value, pass on yours"
    parser.add_argument("-e", "--env", metavar="NAME[=VALUE]", action="append", default=[], help=variable)
    parser.add_argument("-w", "--workdir", metavar="DIRECTORY", help="start here, not where the workload did")
    parser.add_argument("--no-tty", action="store_true", help="give it no terminal, even if you have one")


def parse(words: list[str], command: list[str]) -> argparse.Namespace:
    """`command` is what followed `--`."""
    length = 2 if words[:1] == ["sandbox"] else 1
    verb = " ".join(words[:length])
    if verb not in SUMMARIES:
        _explain_verbs(words[:length])
    parser = _Parser(prog=f"benchlease {verb}", description=SUMMARIES[verb], allow_abbrev=False)
    (_sandbox_options if length == 2 else _lease_options)(parser, verb)
    parser.add_argument("--json", action="store_true", help="print results and errors as JSON")
    takes_command = verb in ("run", "sandbox exec")
    if takes_command and not command and not {"-h", "--help"} & set(words):
        parser.error("no command: put it after --")
    if command and not takes_command:
        parser.error(f"`{verb}` takes no command")
    return parser.parse_intermixed_args(words[length:], argparse.Namespace(verb=verb, command=command))


def _explain_verbs(words: list[str]) -> NoReturn:
    verbs = "".join(f"  {verb:14}{summary}\n" for verb, summary in SUMMARIES.items())
    parser = _Parser(
        prog="benchlease",
        description=f"Lease lab hardware. While you hold it, the kernel refuses everyone else.\n\nverbs:\n{verbs}",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("verb", choices=list(SUMMARIES), help=argparse.SUPPRESS)
    parser.usage = "%(prog)s VERB ..."
    parser.parse_args([" ".join(words)] if words and not {"-h", "--help"} & set(words) else ["--help"])
    raise SystemExit(2)
