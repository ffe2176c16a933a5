#!/bin/bash
# bootstrap.sh GROUP [lab]: install what is missing, on Debian or Ubuntu.
# GROUP is a dependency group of pyproject.toml, which goes into .dev/venv. "lab" adds what lab benches need.
set -euo pipefail
cd "$(dirname "$0")/.."
group=$1

python=python$(cat .python-version)
"$python" -c 'import ensurepip' 2>/dev/null || {
    cat >&2 <<END
This needs $python on PATH, with its venv module. Get it in one of these ways:
    sudo apt-get install $python-venv    # where the distribution has it
    uv python install ${python#python}
    pyenv install ${python#python}
END
    exit 1
}

packages=(openssh-client ca-certificates)
if [ "${2:-}" = lab ]; then
    packages+=(git gpg mmdebstrap debian-archive-keyring e2fsprogs qemu-utils mount util-linux)
    case $(uname -m) in
        aarch64) packages+=(qemu-system-arm) ;;
        *) packages+=(qemu-system-x86) ;;
    esac
fi

command -v apt-get >/dev/null || {
    echo "This script installs with apt. Elsewhere, see \"Install the collection\" in docs/setup.md." >&2
    exit 1
}
missing=()
for package in "${packages[@]}"; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
    echo "==> Installing ${missing[*]}" >&2
    as_root=()
    [ "$EUID" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -q || echo "Some package lists are out of date; going on with the rest." >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"
fi

pins=$(cat .python-version pyproject.toml scripts/constraints.txt | sha256sum)
stamp=.dev/venv/installed-$group
if [ "$(cat "$stamp" 2>/dev/null)" != "$pins" ]; then
    echo "==> Installing the Python tools ($group) into .dev/venv" >&2
    [ -x ".dev/venv/bin/$python" ] || "$python" -m venv --clear .dev/venv
    pip=(.dev/venv/bin/pip install --constraint scripts/constraints.txt)
    "${pip[@]}" -qq --upgrade pip
    "${pip[@]}" --group "$group" 2>&1 | sed -unE 's/^(Collecting [^ ]*).*/    \1/p; /^(ERROR|error)/,$p'
    echo "$pins" >"$stamp"
fi

# Ansible finds a collection only at this path, whatever the checkout is called.
collection=.dev/ansible_collections/benchlease/confine
mkdir -p "$collection"
for part in galaxy.yml meta playbooks plugins roles; do
    ln -sfn "../../../../$part" "$collection/$part"
done
