"""Runs on a bench: makes what CDI specs expect of their host. Standard input lists paths, each with its kind."""

import json
import os
import socket
import stat
import sys

LOCAL_MAJOR = 60  # No driver has it, so an open that is allowed gives ENXIO.

for minor, (path, kind) in enumerate(json.load(sys.stdin).items()):
    if os.path.lexists(path):
        continue
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.umask(0)
    if kind == "node":
        os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(LOCAL_MAJOR, minor))
    elif kind == "file":
        os.mknod(path, stat.S_IFREG | 0o644)
    elif kind == "directory":
        os.mkdir(path, 0o777)
    elif kind == "socket":
        socket.socket(socket.AF_UNIX).bind(path)
    else:
        os.symlink("/usr/bin/true", path)
    os.umask(0o022)
