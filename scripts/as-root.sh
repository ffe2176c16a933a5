#!/bin/bash
# Run a command as root with the checkout's tools, as the lab needs.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "$EUID" != 0 ]; then
    echo "==> The lab needs root, so this runs under sudo" >&2
    exec sudo --preserve-env=BENCHLEASE_LAB_CACHE,BENCHLEASE_LAB_KIND,BENCHLEASE_LAB_MIRROR,http_proxy,https_proxy \
        env PYTHONDONTWRITEBYTECODE=1 scripts/as-root.sh "$@"
fi
. scripts/env.sh
exec "$@"
