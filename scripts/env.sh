# For bash, after scripts/bootstrap.sh: . scripts/env.sh
benchlease_dev=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../.dev")
export PATH="$benchlease_dev/venv/bin:$PATH:/usr/sbin:/sbin"
export ANSIBLE_COLLECTIONS_PATH="$benchlease_dev${ANSIBLE_COLLECTIONS_PATH:+:$ANSIBLE_COLLECTIONS_PATH}"
# Benches from `python -m lab up` and from molecule end with this shell.
export BENCHLEASE_LAB_OWNER=$$
# ansible-core 2.22 still imports DSA, of which cryptography 51 warns at each start.
export PYTHONWARNINGS="ignore:DSA is deprecated${PYTHONWARNINGS:+,$PYTHONWARNINGS}"
