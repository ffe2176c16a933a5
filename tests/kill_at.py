"""Runs on a bench, ahead of a launcher's code: kills it just before its Nth effect, where /run/kill-at holds N."""

import os
import sys
import threading
from contextlib import suppress

AUDITED = "os.rename os.remove os.mkdir os.rmdir os.symlink os.chown os.posix_spawn subprocess.Popen"
CALLED = "map_update map_delete link_create link_detach obj_pin commit _write reply_line"


def arm():
    """The first process that has an effect takes the count, and leaves /run/killed when it is killed."""
    countdown = []

    def step():
        with suppress(FileNotFoundError), open("/run/kill-at") as file:
            countdown[:] = range(int(file.read() or 0))
            if countdown:
                os.unlink(file.name)
        if countdown and countdown.pop() == 0:
            os.mknod("/run/killed")
            os.kill(os.getpid(), 9)

    def audit(event, arguments):
        if event in AUDITED.split():
            path = str(arguments[0])
            if path == "/run/kill-at":
                return
            # One of a release's hundred files stands for all. A relative path is in a release that is being removed.
            if ("/_benchlease" not in path or "errors.py" in path) and (path[0] == "/" or "Popen" in event):
                step()

    def profile(frame, event, _):
        if event == "call" and "_benchlease" in frame.f_code.co_filename and frame.f_code.co_name in CALLED.split():
            step()

    sys.addaudithook(audit)
    sys.setprofile(profile)
    threading.setprofile(profile)


if sys.argv[0].endswith("keeper") or (os.path.exists("/run/kill-at") and sys.argv[1:2] == ["confine"]):
    arm()
