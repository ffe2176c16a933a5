"""The examples in the manual, for the tests that run them."""

import itertools
import json
import re
import subprocess
from contextlib import ExitStack

import yaml

from lab.host import CHECKOUT, run


def blocks(page, language):
    """The text of each fenced block in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```$", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)


def block(page, language, word):
    """The only one that has the word."""
    (found,) = (text for text in blocks(page, language) if word in text)
    return found


# What differs from run to run: times, durations, process ids and logins.
PASSING = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+Z|\b(?:\d+[hms])+\b|pid \d+|session-\w+|(?<=ttyUSB)\d+")
NEWS = re.compile(r"benchlease: (\w+ has joined|someone waits).*\n")  # These come when they come.
END = "the command has ended"


def transcript(page):
    """Each command of the page's console blocks, as its user, its line and what it prints."""
    return re.findall(r"^(\w+)\$ (.*)\n((?:(?!\w+\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


def replay(bench, page):
    """Type the page's commands into one login for each user, and compare what they print."""
    steps, pipe = transcript(page), subprocess.PIPE
    with ExitStack() as stack:
        logins = {}
        for user in {user for user, _, _ in steps}:
            login = ["timeout", "400", *bench.ssh_command("exec bash 2>&1", user)]
            logins[user] = stack.enter_context(subprocess.Popen(login, stdin=pipe, stdout=pipe, text=True))
        for user, line, expected in steps:
            # Only a new shell may read the lines that follow.
            typed = line if line.startswith(("benchlease shell", "exit")) else f"{{ {line}\n}} </dev/null"
            if line.endswith("&"):  # As slowly as a person, so that the job has its name by the next line.
                typed += "\nwhile grep -qx bash /proc/$!/comm; do :; done"
            print(f"{typed}\necho {END}", file=logins[user].stdin, flush=True)
            said = "".join(itertools.takewhile(f"{END}\n".__ne__, logins[user].stdout))
            assert PASSING.sub("#", NEWS.sub("", said)) == PASSING.sub("#", expected), f"{user}$ {line}\n{said}"
    return len(steps)


def install_as_in(page, bench):
    """Run the page's `./run-site`, with its inventory and this bench in place of its host."""
    (variables,) = yaml.safe_load(block(page, "yaml", "all:"))["all"]["hosts"].values()
    (file := bench.directory / "guide.json").write_text(json.dumps(variables))
    run(CHECKOUT / "run-site", bench.inventory, "-e", f"@{file}")
