"""Copies of the command on a bench. With a bench's name as its argument, prints the path of another release's."""

import sys

from .bench import Bench
from .host import CHECKOUT
from .wheels import upload


def this_release(bench: Bench, directory: str = "/srv") -> str:
    upload(bench, CHECKOUT, directory, "bin", "plugins")
    return f"{directory}/bin/benchlease"


def another_release(bench: Bench) -> str:
    """Its helper has other code, and its guard another name and a larger map."""
    command = this_release(bench, "/srv/other")
    bench.run(r"""set -e; cd /srv/other/plugins/module_utils/_benchlease
        echo '# Another release' >>cli/helper.py
        sed -i 's/^SOURCE_SHA256 = "/&x/; /"denials": /s/1024/2048/' lease/guard_program.py
        grep -q 2048 lease/guard_program.py""")
    return command


if __name__ == "__main__" and (named := Bench.named(sys.argv[1])):
    print(another_release(named))
