"""Runs on a bench, ahead of a launcher's code: kills it just before its Nth effect, where /run/kill-at holds N."""

import os
import sys
from contextlib import suppress

AUDITED = "os.rename os.remove os.mkdir os.rmdir os.symlink os.chown os.posix_spawn subprocess.Popen"
CALLED = "map_update map_delete link_create link_detach obj_pin commit _write _ring"


def arm():
    """Only the first process that has an effect is killed. It leaves /run/killed."""
    countdown = []

    def step():
        if not countdown:
            countdown.append(0)
            with suppress(FileNotFoundError), open("/run/kill-at") as file:
                os.unlink(file.name)
                countdown[0] = int(file.read())
        countdown[0] -= 1
        if countdown[0] == 0:
            os.mknod("/run/killed")
            os.kill(os.getpid(), 9)

    def audit(event, arguments):
        if event in AUDITED.split():
            path = str(arguments[0])
            # One of a release's hundred files stands for all. A relative path is in a release that is being removed.
            if ("/_benchlease" not in path or "errors.py" in path) and (path[0] == "/" or "Popen" in event):
                step()

    def profile(frame, event, _):
        if event == "call" and "_benchlease" in frame.f_code.co_filename and frame.f_code.co_name in CALLED.split():
            step()

    sys.addaudithook(audit)
    sys.setprofile(profile)


if os.path.exists("/run/kill-at") and sys.argv[1:2] in (["confine"], []):
    arm()
