"""Runs on a bench: passes each line of its input to the keeper as it is, and prints the first line of each answer.

CHILD in a line stands for the pid of a child of this process.
"""

import glob
import subprocess
import sys

sys.path += glob.glob("/usr/lib/benchlease/*/")
from _benchlease.client.connection import Connection

keeper = Connection()
for line in sys.stdin.buffer:
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE) if b"CHILD" in line else None
    answers = keeper.exchange(line.replace(b"CHILD", b"%d" % child.pid) if child else line)
    print(next(answers).decode(), end="", flush=True)
