"""Images that are laid out as popular ones are, after their published Dockerfiles.

Each has that image's user, variables, entrypoint, directories and modes. In place of the real program, a script touches
what the program touches at its start, and prints `ran`.
"""

import json
from typing import NamedTuple

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# For the scripts that build them. `put FILE TEXT` makes a program, and `python_at PREFIX` a Python with a module `lib`.
PRELUDE = r"""
mkdir -p /tmp /run /var /root /home; chmod 1777 /tmp; chmod 700 /root; [ -e /var/run ] || ln -s /run /var/run
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$2" >"$1"; chmod 755 "$1"; }
account() { echo "$1:x:$2:$3::$4:/bin/sh" >>/etc/passwd; }
version=$(basename /usr/lib/python3.*)
python_at() {
    mkdir -p "$1/bin" "$1/lib"; cp -L /usr/bin/python3 "$1/bin/python"; ln -s python "$1/bin/python3"
    mv "/usr/lib/$version" "$1/lib/"; put "$1/lib/$version/dist-packages/lib.py" 'said = "ran"'
    ln -s "$version" "$1/lib/python3"
}
venv_at() {
    mkdir -p "$1/bin"; ln -s "$2/bin/python3" "$1/bin/python"; echo "home = $2/bin" >"$1/pyvenv.cfg"
    put "$1/lib/$version/site-packages/lib.py" 'said = "ran"'; put "$1/bin/activate" "PATH=$1/bin:\$PATH"
}
"""
USE_LIB = "import lib; print(lib.said)"
CACHE = "import os; os.makedirs(os.path.expanduser('~/.cache/x'))"


def exec_form(instruction, *words):
    return f"{instruction} {json.dumps(words)}"


class Layout(NamedTuple):
    script: str
    instructions: tuple[str, ...]
    has_python: bool = False


NVIDIA_ENTRYPOINT = """put /opt/nvidia/entrypoint.d/10-banner.sh :
    put /opt/nvidia/nvidia_entrypoint.sh '#!/bin/sh
for part in /opt/nvidia/entrypoint.d/*.sh; do . $part; done; exec "$@"'"""

LAYOUTS = {
    "pytorch": Layout(
        "python_at /opt/conda; mkdir /workspace",
        (
            f"ENV PATH=/usr/local/nvidia/bin:/opt/conda/bin:{PATH} LD_LIBRARY_PATH=/usr/local/nvidia/lib64",
            "WORKDIR /workspace",
            exec_form("CMD", "python", "-c", f"{CACHE}; os.listdir(); {USE_LIB}"),
        ),
        has_python=True,
    ),
    "nvidia/cuda": Layout(
        f"""{NVIDIA_ENTRYPOINT}; put /usr/local/cuda-13.0/bin/nvcc '#!/bin/sh
echo ran'; ln -s /usr/local/cuda-13.0 /etc/cuda; ln -s /etc/cuda /usr/local/cuda""",
        (f"ENV PATH=/usr/local/cuda/bin:{PATH}", 'ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]', 'CMD ["nvcc"]'),
    ),
    "vllm": Layout(
        f"""put /vllm-workspace/examples/chat.jinja ran; put /usr/lib/python3/dist-packages/vllm/serve.py "{CACHE}
print(open('examples/chat.jinja').read().strip())" """,
        ("WORKDIR /vllm-workspace", exec_form("ENTRYPOINT", "python3", "-m", "vllm.serve")),
        has_python=True,
    ),
    "jupyter": Layout(
        f"""python_at /opt/conda; account jovyan 1000 100 /home/jovyan; mkdir -p /home/jovyan/work
        chown -R 1000:100 /home/jovyan /opt/conda; put /usr/local/bin/before-notebook.d/10activate.sh :
        put /usr/local/bin/start.sh '#!/bin/bash
. /usr/local/bin/before-notebook.d/*.sh; exec "$@"'
        put /usr/local/bin/start-notebook.py "#!/usr/bin/env python
{CACHE}; open('work/a.ipynb', 'w'); {USE_LIB}" """,
        (
            f"ENV CONDA_DIR=/opt/conda PATH=/opt/conda/bin:{PATH} HOME=/home/jovyan",
            *("USER 1000", "WORKDIR /home/jovyan", 'ENTRYPOINT ["start.sh"]', 'CMD ["start-notebook.py"]'),
        ),
        has_python=True,
    ),
    "nginx-unprivileged": Layout(
        """account nginx 101 101 /nonexistent; put /docker-entrypoint.d/10-listen.sh '#!/bin/sh'
        put /docker-entrypoint.sh '#!/bin/sh
set -e; parts=$(find /docker-entrypoint.d/ -type f); for part in $parts; do $part; done; exec "$@"'
        put /usr/share/nginx/html/index.html ran; mkdir -p /var/log/nginx; ln -s /dev/stdout /var/log/nginx/access.log
        put /usr/sbin/nginx '#!/bin/sh
set -e; mkdir /tmp/client_temp; : >/tmp/nginx.pid; cat /usr/share/nginx/html/index.html >>/var/log/nginx/access.log'""",
        (f"ENV PATH={PATH}", "USER 101", 'ENTRYPOINT ["/docker-entrypoint.sh"]', 'CMD ["nginx", "-g", "daemon off;"]'),
    ),
    "postgres": Layout(
        """account postgres 999 999 /var/lib/postgresql; mkdir /docker-entrypoint-initdb.d
        install -d -o 999 -g 999 -m 1777 /var/lib/postgresql; install -d -o 999 -g 999 -m 3777 /var/run/postgresql
        put /usr/local/bin/docker-entrypoint.sh '#!/bin/sh
set -e; mkdir -p $PGDATA; chmod 700 $PGDATA; ls /docker-entrypoint-initdb.d/; exec "$@"'
        put /usr/lib/postgresql/18/bin/postgres '#!/bin/sh
set -e; : >$PGDATA/postmaster.pid; : >/var/run/postgresql/.s.PGSQL.5432.lock; echo ran'""",
        (
            f"ENV PATH={PATH}:/usr/lib/postgresql/18/bin PGDATA=/var/lib/postgresql/18/docker",
            *("VOLUME /var/lib/postgresql", 'ENTRYPOINT ["docker-entrypoint.sh"]', 'CMD ["postgres"]'),
        ),
    ),
    "ollama": Layout(
        """put /bin/ollama '#!/bin/sh
set -e; mkdir -p ~/.ollama/models; cat /usr/lib/ollama/runner'; put /usr/lib/ollama/runner ran""",
        ("ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64", 'ENTRYPOINT ["/bin/ollama"]', 'CMD ["serve"]'),
    ),
    "uv project": Layout(
        f"""python_at /python/cpython; venv_at /app/.venv /python/cpython; account nonroot 999 999 /home/nonroot
        put /app/.venv/bin/fastapi "#!/app/.venv/bin/python
open('app.db', 'w'); {USE_LIB}"; chown -R 999:999 /app""",
        (f"ENV PATH=/app/.venv/bin:{PATH}", "USER nonroot", "WORKDIR /app", 'CMD ["fastapi", "run"]'),
        has_python=True,
    ),
    "conda project": Layout(
        "python_at /miniconda/envs/job; mkdir /miniconda/envs/job/conda-meta",
        (f"ENV PATH=/miniconda/envs/job/bin:{PATH}", exec_form("CMD", "python", "-c", USE_LIB)),
        has_python=True,
    ),
    "a venv that a script activates": Layout(
        f"""venv_at /venv /usr; put /handler.py '{USE_LIB}'; put /start.sh '#!/bin/bash
set -e; source /venv/bin/activate; python -u /handler.py'""",
        ('CMD ["/start.sh"]',),
        has_python=True,
    ),
    "runpod worker": Layout(
        f"put /handler.py '{USE_LIB}'; chmod 644 /handler.py; put /src/lib.py 'said = \"ran\"'",
        ("ENV PYTHONPATH=/src", "CMD python3 -u /handler.py"),
        has_python=True,
    ),
    "aws lambda": Layout(
        """put /lambda-entrypoint.sh '#!/bin/sh
exec /var/runtime/bootstrap'; put /var/runtime/bootstrap '#!/bin/sh
cat /var/lang/lib/a /var/runtime/b app.py'; mkdir -p /var/lang/bin /var/lang/lib /var/task
        : >/var/lang/lib/a; : >/var/runtime/b; echo ran >/var/task/app.py""",
        (
            f"ENV PATH=/var/lang/bin:{PATH} LD_LIBRARY_PATH=/var/lang/lib:/var/runtime:/var/task",
            *("WORKDIR /var/task", 'ENTRYPOINT ["/lambda-entrypoint.sh"]'),
        ),
    ),
    "node": Layout(
        """account node 1000 1000 /home/node; install -d -o 1000 /home/node /usr/src/app
        put /usr/local/bin/docker-entrypoint.sh '#!/bin/sh
exec "$@"'; put /usr/local/bin/node '#!/bin/sh
set -e; mkdir .next ~/.npm; cat $1'; put /usr/src/app/server.js ran""",
        (
            *(f"ENV PATH={PATH}", "USER node", "WORKDIR /usr/src/app"),
            *('ENTRYPOINT ["docker-entrypoint.sh"]', 'CMD ["node", "server.js"]'),
        ),
    ),
    "one static program": Layout(
        "cp /bin/busybox /cat; echo ran >/config.yaml; rm -r /bin",
        ("USER 65532", 'ENTRYPOINT ["/cat", "/config.yaml"]'),
    ),
}
