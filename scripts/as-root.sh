#!/bin/bash
# Run a command as root with the checkout's tools, as the lab needs.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "$EUID" != 0 ]; then
    echo "==> The lab needs root, so this runs under sudo" >&2
    mapfile -t settings < <(env | grep -E '^(BENCHLEASE_(LAB|FUZZ)_|https?_proxy=)')
    exec sudo env "${settings[@]}" PYTHONDONTWRITEBYTECODE=1 scripts/as-root.sh "$@"
fi
. scripts/env.sh
export HYPOTHESIS_STORAGE_DIRECTORY=~root/.cache/hypothesis  # Root should leave no files in a user's checkout.
exec "$@"
